{{- $name := include "canvass.name" . }}
{{- $cache := .Values.modelCache }}
{{- $claim := include "canvass.cacheClaim" . }}
{{- if and $claim (not $cache.existingClaim) }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ $claim }}
  labels: {{- include "canvass.labels" (list .) | nindent 4 }}
spec:
  accessModes: [{{ $cache.accessMode }}]
  {{- with $cache.storageClass }}
  storageClassName: {{ . | quote }}
  {{- end }}
  resources:
    requests: {storage: {{ $cache.size | quote }}}
{{- end }}

{{- $models := list }}
{{- range include "canvass.pools" . | fromJson }}
{{- if not (hasPrefix "/" .model) }}{{ $models = append $models .model | uniq }}{{ end }}
{{- end }}
{{- /* Hooks run before the chart's own claim is made, so an upgrade that first makes it has none. */}}
{{- $claimIsNew := and $claim (not $cache.existingClaim) (lookup "v1" "Service" .Release.Namespace $name) (not (lookup "v1" "PersistentVolumeClaim" .Release.Namespace $claim)) }}
{{- if and $claim $models (not $claimIsNew) }}
---
# If a model cannot be fetched, the upgrade fails here with every worker still running.
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}-fetch
  labels: {{- include "canvass.labels" (list . "fetch") | nindent 4 }}
  annotations:
    helm.sh/hook: {{ if $cache.existingClaim }}pre-install,{{ end }}pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 2
  template:
    metadata:
      labels: {{- include "canvass.selector" (list . "fetch") | nindent 8 }}
    spec:
      {{- include "canvass.pod" (list . .Values.scheduler) | nindent 6 }}
      restartPolicy: Never
      containers:
        - name: fetch
          image: {{ include "canvass.image" (list . "canvass-scheduler" "") | quote }}
          command: [canvass, fetch]
          args: {{ toJson $models }}
          env: {{- include "canvass.hubEnv" . | nindent 12 }}
          resources:
            requests: {cpu: 500m, memory: 256Mi}
            limits: {memory: 1Gi}
          {{- include "canvass.container" . | nindent 10 }}
          volumeMounts:
            - {name: cache, mountPath: /cache}
      volumes:
        - name: cache
          persistentVolumeClaim: {claimName: {{ $claim | quote }}}
{{- end }}
