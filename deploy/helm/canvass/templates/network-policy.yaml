{{- if .Values.networkPolicy.enabled }}
{{- $schedulers := dict "podSelector" (dict "matchLabels" (include "canvass.selector" (list . "scheduler") | fromYaml)) }}
{{- range $component, $callers := dict "scheduler" .Values.networkPolicy.clients "worker" (list $schedulers) }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "canvass.name" $ }}-{{ $component }}
  labels: {{- include "canvass.labels" (list $ $component) | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "canvass.selector" (list $ $component) | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: grpc
        {{- if eq $component "scheduler" }}
        - port: http
        {{- end }}
      {{- with $callers }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- with $.Values.networkPolicy.scrapers }}
    - ports:
        - port: metrics
      from: {{- toYaml . | nindent 8 }}
    {{- end }}
{{- end }}
{{- end }}
