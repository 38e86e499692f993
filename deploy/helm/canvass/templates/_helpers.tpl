{{/* Short enough for "-worker-" and a pool's name to follow it. */}}
{{- define "canvass.name" -}}
{{- $release := ternary .Release.Name (printf "%s-canvass" .Release.Name) (contains "canvass" .Release.Name) -}}
{{- default $release .Values.fullnameOverride | trunc 35 | trimSuffix "-" -}}
{{- end }}

{{/* Takes (list ROOT [COMPONENT [POOL]]), as does canvass.labels. */}}
{{- define "canvass.selector" -}}
app.kubernetes.io/name: canvass
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
{{- if gt (len .) 1 }}
app.kubernetes.io/component: {{ index . 1 }}
{{- end }}
{{- if gt (len .) 2 }}
canvass/pool: {{ index . 2 | quote }}
{{- end }}
{{- end }}

{{- define "canvass.labels" -}}
{{- $root := first . -}}
{{ include "canvass.selector" . }}
app.kubernetes.io/version: {{ $root.Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ $root.Release.Service }}
helm.sh/chart: {{ printf "%s-%s" $root.Chart.Name $root.Chart.Version | replace "+" "_" }}
{{- end }}

{{/* Every pool with its defaults filled in, as JSON. */}}
{{- define "canvass.pools" -}}
{{- $pools := dict -}}
{{- range $name, $own := .Values.pools -}}
{{- if kindIs "map" $own -}}
{{- $_ := set $pools $name (mergeOverwrite (deepCopy $.Values.poolDefaults) $own) -}}
{{- end -}}
{{- end -}}
{{- if not $pools -}}
{{- fail "pools is empty: give it at least one, such as {default: {}}" -}}
{{- end -}}
{{- toJson $pools -}}
{{- end }}

{{/* The claim that holds the model cache; empty if each pod has its own. */}}
{{- define "canvass.cacheClaim" -}}
{{- $persistent := .Values.modelCache.persistent -}}
{{- range include "canvass.pools" . | fromJson -}}
{{- $persistent = or $persistent (eq .device "cuda") -}}
{{- end -}}
{{- .Values.modelCache.existingClaim | default (ternary (printf "%s-models" (include "canvass.name" .)) "" $persistent) -}}
{{- end }}

{{/* The Secret with the callers' keys; empty if they need none. */}}
{{- define "canvass.keysSecret" -}}
{{- $security := .Values.security -}}
{{- $keyless := or $security.noAuth $security.requireClientCertificates -}}
{{- $security.apiKeysSecret | default (ternary "" (printf "%s-made-keys" (include "canvass.name" .)) (not (not $keyless))) -}}
{{- end }}

{{/* The Secret with the key that schedulers show to workers. */}}
{{- define "canvass.linkSecret" -}}
{{- .Values.security.workerLink.keysSecret | default (printf "%s-made-link-keys" (include "canvass.name" .)) -}}
{{- end }}

{{/* Takes (list ROOT IMAGE TAG_SUFFIX). */}}
{{- define "canvass.image" -}}
{{- $root := first . -}}
{{- with $root.Values.image.registry }}{{ trimSuffix "/" . }}/{{ end -}}
{{ index . 1 }}:{{ $root.Values.image.tag | default $root.Chart.AppVersion }}{{ index . 2 }}
{{- end }}

{{/* A map as arguments. JSON keeps a large number from being written as 1e+06. */}}
{{- define "canvass.flags" -}}
{{- range $name, $value := . }}
- {{ printf "--%s=%s" $name (ternary (toString $value) (toJson $value) (kindIs "string" $value)) | quote }}
{{- end }}
{{- end }}

{{/* Takes (list MAP CHANGES), and gives JSON. */}}
{{- define "canvass.patched" -}}
{{- $map := first . -}}
{{- range $key, $value := last . -}}
{{- $_ := set $map $key $value -}}
{{- end -}}
{{- toJson $map -}}
{{- end }}

{{/* Takes (list SELECTOR_ARGUMENTS SETTINGS). The selector's labels cannot be replaced. */}}
{{- define "canvass.podLabels" -}}
{{- merge (include "canvass.selector" (first .) | fromYaml) ((last .).podLabels | default dict) | toYaml -}}
{{- end }}

{{/* What every pod has. Takes (list ROOT SETTINGS), with the scheduler's settings or a pool's. */}}
{{- define "canvass.pod" -}}
automountServiceAccountToken: false
# Its variables would look like flags.
enableServiceLinks: false
{{- $restricted := dict "runAsNonRoot" true "runAsUser" 65532 "runAsGroup" 65532 "fsGroup" 65532 "fsGroupChangePolicy" "OnRootMismatch" "seccompProfile" (dict "type" "RuntimeDefault") }}
securityContext: {{ include "canvass.patched" (list $restricted (last .).podSecurityContext) }}
{{- with (first .).Values.image.pullSecrets }}
imagePullSecrets:
{{- range . }}
  - name: {{ . | quote }}
{{- end }}
{{- end }}
{{- range $key, $value := pick (last .) "serviceAccountName" "initContainers" "priorityClassName" "runtimeClassName" "nodeSelector" "tolerations" "affinity" }}
{{- if $value }}
{{ dict $key $value | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{/* Takes the arguments of canvass.selector. */}}
{{- define "canvass.spread" -}}
topologySpreadConstraints:
  - maxSkew: 1
    topologyKey: kubernetes.io/hostname
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels: {{- include "canvass.selector" . | nindent 8 }}
{{- end }}

{{/* Takes the arguments of canvass.pod. */}}
{{- define "canvass.container" -}}
imagePullPolicy: {{ (first .).Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
{{- $restricted := dict "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL")) }}
securityContext: {{ include "canvass.patched" (list $restricted (last .).securityContext) }}
{{- end }}

{{/* Takes the most seconds that starting may take. The metrics port needs no TLS and no key. */}}
{{- define "canvass.probes" -}}
startupProbe:
  httpGet: {path: /healthz, port: metrics}
  periodSeconds: 2
  timeoutSeconds: 2
  failureThreshold: {{ div . 2 }}
readinessProbe:
  httpGet: {path: /readyz, port: metrics}
  periodSeconds: 2
  timeoutSeconds: 2
  failureThreshold: 3
livenessProbe:
  httpGet: {path: /healthz, port: metrics}
  periodSeconds: 10
  timeoutSeconds: 5
  failureThreshold: 3
{{- end }}

{{- define "canvass.podIP" -}}
- name: POD_IP
  valueFrom:
    fieldRef: {fieldPath: status.podIP}
{{- end }}

{{- define "canvass.hubEnv" -}}
- name: XDG_CACHE_HOME
  value: /cache
{{- with .Values.hub.endpoint }}
- name: HF_ENDPOINT
  value: {{ . | quote }}
{{- end }}
{{- with .Values.hub.tokenSecret }}
- name: HF_TOKEN
  valueFrom:
    secretKeyRef: {name: {{ . | quote }}, key: token}
{{- end }}
{{- end }}

{{/* These two take a map of volume name to Secret name, in which an empty name means none. */}}
{{- define "canvass.secretMounts" -}}
{{- range $volume, $secret := . }}
{{- if $secret }}
- {name: {{ $volume }}, mountPath: /etc/canvass/{{ $volume }}, readOnly: true}
{{- end }}
{{- end }}
{{- end }}

{{- define "canvass.secretVolumes" -}}
{{- range $volume, $secret := . }}
{{- if $secret }}
- name: {{ $volume }}
  secret: {secretName: {{ $secret | quote }}, defaultMode: 0440}
{{- end }}
{{- end }}
{{- end }}
