{{- if (.Values.ingress).host }}
{{- $ingress := .Values.ingress }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ include "canvass.name" . }}
  labels: {{- include "canvass.labels" (list . "scheduler") | nindent 4 }}
  annotations: {{- toYaml ($ingress.annotations | default dict) | nindent 4 }}
spec:
  {{- with $ingress.className }}
  ingressClassName: {{ . | quote }}
  {{- end }}
  {{- with $ingress.tlsSecret }}
  tls:
    - {hosts: [{{ $ingress.host | quote }}], secretName: {{ . | quote }}}
  {{- end }}
  rules:
    - host: {{ $ingress.host | quote }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: {{ include "canvass.name" . }}, port: {name: http}}
{{- if .Values.security.requireClientCertificates }}
{{- if not .Values.security.apiKeysSecret }}
{{- fail "an Ingress shows its own certificate for every caller, so it also needs security.apiKeysSecret" }}
{{- end }}
{{- end }}
{{- end }}
