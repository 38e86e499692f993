{{- /* The Secrets that the values do not name. An upgrade keeps what they hold. */}}
{{- $security := .Values.security }}
{{- $missing := list }}
{{- if not $security.apiKeysSecret }}{{ $missing = append $missing (include "canvass.keysSecret" .) }}{{ end }}
{{- if not $security.workerLink.keysSecret }}{{ $missing = append $missing (include "canvass.linkSecret" .) }}{{ end }}
{{- range compact $missing }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ . }}
  labels: {{- include "canvass.labels" (list $) | nindent 4 }}
data:
  keys: {{ lookup "v1" "Secret" $.Release.Namespace . | dig "data" "keys" (randAlphaNum 40 | b64enc) }}
{{- end }}
