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

{{- /* Hooks run before the chart's own claim is made, so an upgrade that first makes it has none. */}}
{{- $claimIsNew := and $claim (not $cache.existingClaim) (lookup "v1" "Service" .Release.Namespace $name) (not (lookup "v1" "PersistentVolumeClaim" .Release.Namespace $claim)) }}
{{- range $poolName, $pool := include "canvass.pools" . | fromJson }}
{{- $models := list }}
{{- range list $pool.model (get $pool.flags "draft-model") }}
{{- if and . (not (hasPrefix "/" .)) }}{{ $models = append $models . }}{{ end }}
{{- end }}
{{- if and $claim $models (not $claimIsNew) }}
{{- /* It runs where the pool's volumes are, and takes no GPU. */}}
{{- $settings := omit $pool "runtimeClassName" "affinity" }}
{{- if eq $pool.device "cuda" }}
{{- $_ := set $settings "tolerations" (append $pool.tolerations (dict "key" $pool.gpuResource "operator" "Exists" "effect" "NoSchedule")) }}
{{- end }}
---
# If a model cannot be fetched, the upgrade fails here with every worker still running.
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}-fetch-{{ $poolName }}
  labels: {{- include "canvass.labels" (list $ "fetch") | nindent 4 }}
  annotations:
    helm.sh/hook: {{ if $cache.existingClaim }}pre-install,{{ end }}pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 2
  template:
    metadata:
      labels: {{- include "canvass.podLabels" (list (list $ "fetch") $pool) | nindent 8 }}
    spec:
      {{- include "canvass.pod" (list $ $settings) | nindent 6 }}
      restartPolicy: Never
      containers:
        - name: fetch
          image: {{ include "canvass.image" (list $ "canvass-scheduler" "") | quote }}
          command: [canvass, fetch]
          args:
            {{- toYaml $models | nindent 12 }}
            {{- include "canvass.flags" (pick $pool.flags "chat-template") | trim | nindent 12 }}
          env:
            {{- include "canvass.hubEnv" $ | nindent 12 }}
            {{- with $pool.env }}{{ toYaml . | nindent 12 }}{{ end }}
          resources:
            requests: {cpu: 500m, memory: 256Mi}
            limits: {memory: 1Gi}
          {{- include "canvass.container" (list $ $pool) | nindent 10 }}
          volumeMounts:
            - {name: cache, mountPath: /cache}
            {{- with $pool.volumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        - name: cache
          persistentVolumeClaim: {claimName: {{ $claim | quote }}}
        {{- with $pool.volumes }}{{ toYaml . | nindent 8 }}{{ end }}
{{- end }}
{{- end }}
