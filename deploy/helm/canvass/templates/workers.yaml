{{- $link := .Values.security.workerLink }}
{{- $secrets := dict "link-keys" (include "canvass.linkSecret" .) "link-tls" $link.tlsSecret }}
{{- $claim := include "canvass.cacheClaim" . }}
{{- range $poolName, $pool := include "canvass.pools" . | fromJson }}
{{- $name := printf "%s-worker-%s" (include "canvass.name" $) $poolName }}
{{- $self := list $ "worker" $poolName }}
{{- $gpu := eq $pool.device "cuda" }}
{{- if $gpu }}
{{- $_ := mergeOverwrite $pool.resources (dict "limits" (dict $pool.gpuResource $pool.tensorParallel)) }}
{{- $_ := set $pool "tolerations" (append $pool.tolerations (dict "key" $pool.gpuResource "operator" "Exists" "effect" "NoSchedule")) }}
{{- end }}
{{- if and $pool.cacheStorage (not $claim) (not (hasKey ($pool.resources.limits | default dict) "ephemeral-storage")) }}
{{- $_ := merge $pool.resources (dict "requests" (dict "ephemeral-storage" $pool.cacheStorage)) }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {{- include "canvass.labels" $self | nindent 4 }}
spec:
  {{- if not $pool.autoscaling.enabled }}
  replicas: {{ $pool.replicas }}
  {{- end }}
  strategy:
    {{- if $gpu }}
    # A new pod takes the GPUs that an old one has given up.
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
    {{- else }}
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- end }}
  # Schedulers must be using a new worker before the next old one goes.
  minReadySeconds: {{ $pool.discoverySeconds }}
  progressDeadlineSeconds: {{ add $pool.startupSeconds (mul 2 $pool.discoverySeconds) 600 }}
  selector:
    matchLabels: {{- include "canvass.selector" $self | nindent 6 }}
  template:
    metadata:
      labels: {{- include "canvass.podLabels" (list $self $pool) | nindent 8 }}
      annotations: {{- toYaml $pool.podAnnotations | nindent 8 }}
    spec:
      {{- include "canvass.pod" (list $ $pool) | nindent 6 }}
      {{- include "canvass.spread" $self | nindent 6 }}
      terminationGracePeriodSeconds: {{ add $pool.discoverySeconds $pool.drainTimeoutSeconds 10 }}
      containers:
        - name: worker
          image: {{ $pool.image | default (include "canvass.image" (list $ "canvass" (ternary "-cuda" "" $gpu))) | quote }}
          command: [canvass-worker]
          args:
            - --listen={{ $pool.listenHost }}:50052
            - --metrics-listen={{ $pool.listenHost }}:9090
            - --api-keys=/etc/canvass/link-keys/keys
            {{- if $link.tlsSecret }}
            - --tls-cert=/etc/canvass/link-tls/tls.crt
            - --tls-key=/etc/canvass/link-tls/tls.key
            - --tls-client-ca=/etc/canvass/link-tls/ca.crt
            {{- end }}
            {{- $flags := dict "model" $pool.model "device" $pool.device "dtype" $pool.dtype "tensor-parallel" $pool.tensorParallel "log-format" "json" "drain-timeout" $pool.drainTimeoutSeconds }}
            {{- include "canvass.flags" (mergeOverwrite $flags $pool.flags) | trim | nindent 12 }}
          env:
            {{- include "canvass.podIP" $ | nindent 12 }}
            {{- include "canvass.hubEnv" $ | nindent 12 }}
            {{- with $pool.env }}{{ toYaml . | nindent 12 }}{{ end }}
          ports:
            - {name: grpc, containerPort: 50052}
            - {name: metrics, containerPort: 9090}
          resources: {{- toYaml $pool.resources | nindent 12 }}
          {{- include "canvass.probes" $pool.startupSeconds | nindent 10 }}
          # It serves until it has left the schedulers' view of DNS.
          lifecycle:
            preStop:
              sleep: {seconds: {{ $pool.discoverySeconds }}}
          {{- include "canvass.container" (list $ $pool) | nindent 10 }}
          volumeMounts:
            - {name: cache, mountPath: /cache}
            - {name: tmp, mountPath: /tmp}
            {{- if gt (int $pool.tensorParallel) 1 }}
            - {name: shm, mountPath: /dev/shm}
            {{- end }}
            {{- include "canvass.secretMounts" $secrets | indent 12 }}
            {{- with $pool.volumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        - name: cache
          {{- if $claim }}
          persistentVolumeClaim: {claimName: {{ $claim | quote }}}
          {{- else }}
          emptyDir: {}
          {{- end }}
        - name: tmp
          emptyDir: {}
        {{- if gt (int $pool.tensorParallel) 1 }}
        # The ranks talk through shared memory, of which a container otherwise has 64 MiB.
        - name: shm
          emptyDir: {medium: Memory}
        {{- end }}
        {{- include "canvass.secretVolumes" $secrets | indent 8 }}
        {{- with $pool.volumes }}{{ toYaml . | nindent 8 }}{{ end }}
---
# Its name resolves to every ready worker, and schedulers look it up each second.
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "canvass.labels" $self | nindent 4 }}
spec:
  clusterIP: None
  selector: {{- include "canvass.selector" $self | nindent 4 }}
  ports:
    - {name: grpc, port: 50052, targetPort: grpc}
    - {name: metrics, port: 9090, targetPort: metrics}
{{- if $pool.autoscaling.enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: {{ $name }}
  labels: {{- include "canvass.labels" $self | nindent 4 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ $name }}}
  minReplicas: {{ $pool.autoscaling.minReplicas }}
  maxReplicas: {{ $pool.autoscaling.maxReplicas }}
  metrics:
    - type: Pods
      pods:
        metric: {name: canvass_worker_queue_tokens}
        target: {type: AverageValue, averageValue: {{ toJson $pool.autoscaling.queuedTokens | quote }}}
  behavior:
    # A worker takes minutes to start and comes with an empty cache, so bursts must not add one, and
    # lulls must not remove one.
    scaleUp:
      stabilizationWindowSeconds: 60
    scaleDown:
      stabilizationWindowSeconds: {{ $pool.autoscaling.scaleDownAfterSeconds }}
      policies:
        - {type: Pods, value: 1, periodSeconds: 120}
{{- end }}
{{- end }}
