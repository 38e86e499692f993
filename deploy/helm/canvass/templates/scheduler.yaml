{{- $name := include "canvass.name" . }}
{{- $self := list . "scheduler" }}
{{- $scheduler := .Values.scheduler }}
{{- $security := .Values.security }}
{{- $link := $security.workerLink }}
{{- $pools := include "canvass.pools" . | fromJson }}
{{- $secrets := dict "keys" (include "canvass.keysSecret" .) "tls" $security.tlsSecret "link-keys" (include "canvass.linkSecret" .) "link-tls" $link.tlsSecret }}
{{- if and (gt (len $pools) 1) (not (hasKey .Values.aliases "jev-latest")) }}
{{- fail (printf "with several pools (%s), set aliases.jev-latest to the model for requests that name none" (keys $pools | sortAlpha | join ", ")) }}
{{- end }}
{{- $chosen := false }}
{{- range $pools }}{{ if ne .model "ibm-granite/granite-3.3-2b-instruct" }}{{ $chosen = true }}{{ end }}{{ end }}
{{- if and .Values.calibration.configMap (not $chosen) }}
{{- fail "a calibration holds for one revision of one model, and the default can change: set a pool's model to the ID@COMMIT that the file names" }}
{{- end }}
{{- if and $security.noAuth $security.apiKeysSecret }}
{{- fail "security.noAuth cannot go with security.apiKeysSecret" }}
{{- end }}
{{- if and $security.requireClientCertificates (not $security.tlsSecret) }}
{{- fail "security.requireClientCertificates needs security.tlsSecret" }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-aliases
  labels: {{- include "canvass.labels" $self | nindent 4 }}
data:
  aliases.json: {{ toJson .Values.aliases | quote }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}-scheduler
  labels: {{- include "canvass.labels" $self | nindent 4 }}
spec:
  {{- if not ($scheduler.autoscaling).enabled }}
  replicas: {{ $scheduler.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  # A scheduler is not ready until a worker is.
  {{- $startup := 0 }}
  {{- range $pools }}{{ $startup = max $startup .startupSeconds }}{{ end }}
  progressDeadlineSeconds: {{ add $startup 600 }}
  selector:
    matchLabels: {{- include "canvass.selector" $self | nindent 6 }}
  template:
    metadata:
      labels: {{- include "canvass.podLabels" (list $self $scheduler) | nindent 8 }}
      annotations: {{- toYaml $scheduler.podAnnotations | nindent 8 }}
    spec:
      {{- include "canvass.pod" (list . $scheduler) | nindent 6 }}
      {{- include "canvass.spread" $self | nindent 6 }}
      terminationGracePeriodSeconds: {{ add $scheduler.drainDelaySeconds $scheduler.drainTimeoutSeconds 10 }}
      containers:
        - name: scheduler
          image: {{ include "canvass.image" (list . "canvass-scheduler" "") | quote }}
          command: [canvass-scheduler]
          args:
            - --listen={{ $scheduler.listenHost }}:50051
            - --http-listen={{ $scheduler.listenHost }}:8080
            - --metrics-listen={{ $scheduler.listenHost }}:9090
            {{- range $pool, $_ := $pools }}
            - --worker-dns={{ $name }}-worker-{{ $pool }}.{{ $.Release.Namespace }}.svc.{{ $.Values.clusterDomain }}.:50052
            {{- end }}
            - --aliases=/etc/canvass/aliases/aliases.json
            {{- if .Values.calibration.configMap }}
            - --calibration=/etc/canvass/calibration/{{ .Values.calibration.key }}
            {{- end }}
            {{- if $secrets.keys }}
            - --api-keys=/etc/canvass/keys/keys
            {{- else if $security.noAuth }}
            - --no-auth
            {{- end }}
            {{- if $security.tlsSecret }}
            - --tls-cert=/etc/canvass/tls/tls.crt
            - --tls-key=/etc/canvass/tls/tls.key
            {{- end }}
            {{- if $security.requireClientCertificates }}
            - --tls-client-ca=/etc/canvass/tls/ca.crt
            {{- end }}
            - --worker-api-key-file=/etc/canvass/link-keys/keys
            {{- if $link.tlsSecret }}
            - --worker-tls-cert=/etc/canvass/link-tls/tls.crt
            - --worker-tls-key=/etc/canvass/link-tls/tls.key
            - --worker-tls-ca=/etc/canvass/link-tls/ca.crt
            - --worker-tls-name={{ $link.tlsName }}
            {{- end }}
            {{- $flags := dict "log-format" "json" "max-connection-age" $scheduler.maxConnectionAgeSeconds "drain-delay" $scheduler.drainDelaySeconds "drain-timeout" $scheduler.drainTimeoutSeconds }}
            {{- include "canvass.flags" (mergeOverwrite $flags $scheduler.flags) | trim | nindent 12 }}
          env:
            {{- include "canvass.podIP" . | nindent 12 }}
            {{- with $scheduler.env }}{{ toYaml . | nindent 12 }}{{ end }}
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: http, containerPort: 8080}
            - {name: metrics, containerPort: 9090}
          resources: {{- toYaml $scheduler.resources | nindent 12 }}
          {{- include "canvass.probes" 60 | nindent 10 }}
          {{- include "canvass.container" (list . $scheduler) | nindent 10 }}
          volumeMounts:
            - {name: aliases, mountPath: /etc/canvass/aliases, readOnly: true}
            {{- if .Values.calibration.configMap }}
            - {name: calibration, mountPath: /etc/canvass/calibration, readOnly: true}
            {{- end }}
            {{- include "canvass.secretMounts" $secrets | indent 12 }}
      volumes:
        - name: aliases
          configMap: {name: {{ $name }}-aliases}
        {{- with .Values.calibration.configMap }}
        - name: calibration
          configMap: {name: {{ quote . }}}
        {{- end }}
        {{- include "canvass.secretVolumes" $secrets | indent 8 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "canvass.labels" $self | nindent 4 }}
  annotations: {{- toYaml .Values.service.annotations | nindent 4 }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "canvass.selector" $self | nindent 4 }}
  ports:
    - name: grpc
      port: {{ .Values.service.grpcPort }}
      targetPort: grpc
      {{- if not $security.tlsSecret }}
      appProtocol: kubernetes.io/h2c
      {{- end }}
    - {name: http, port: {{ .Values.service.httpPort }}, targetPort: http}
---
# For gRPC clients that balance for themselves, and for metrics, which stay inside the cluster.
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-scheduler
  labels: {{- include "canvass.labels" $self | nindent 4 }}
spec:
  clusterIP: None
  selector: {{- include "canvass.selector" $self | nindent 4 }}
  ports:
    - {name: grpc, port: 50051, targetPort: grpc}
    - {name: metrics, port: 9090, targetPort: metrics}
{{- if ($scheduler.autoscaling).enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: {{ $name }}-scheduler
  labels: {{- include "canvass.labels" $self | nindent 4 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ $name }}-scheduler}
  minReplicas: {{ $scheduler.autoscaling.minReplicas | default 2 }}
  maxReplicas: {{ $scheduler.autoscaling.maxReplicas | default 8 }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ $scheduler.autoscaling.cpuPercent | default 70 }}}
{{- end }}
