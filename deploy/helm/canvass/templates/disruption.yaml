{{- if .Values.disruptionBudget.enabled }}
{{- $groups := dict "scheduler" (list . "scheduler") }}
{{- range $pool, $_ := include "canvass.pools" . | fromJson }}
{{- $_ := set $groups (printf "worker-%s" $pool) (list $ "worker" $pool) }}
{{- end }}
{{- range $suffix, $self := $groups }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "canvass.name" $ }}-{{ $suffix }}
  labels: {{- include "canvass.labels" $self | nindent 4 }}
spec:
  maxUnavailable: {{ $.Values.disruptionBudget.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "canvass.selector" $self | nindent 6 }}
{{- end }}
{{- end }}
