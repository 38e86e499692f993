# Every Secret that you name here must already exist in the release's namespace.

image:
  # Where you pushed canvass-scheduler:TAG, canvass:TAG and, for GPU pools, canvass:TAG-cuda.
  registry: ""
  tag: "" # By default the chart's appVersion.
  pullPolicy: IfNotPresent
  pullSecrets: []

fullnameOverride: ""
clusterDomain: cluster.local

# A pool is a set of workers that hold one model. Each takes what it leaves out from poolDefaults.
# Remove this one with `default: null`.
pools:
  default: {}

poolDefaults:
  # A Hugging Face ID[@REVISION], or a folder from `volumes`. Pin a commit, so that pods that start
  # on different days agree.
  model: ibm-granite/granite-3.3-2b-instruct
  device: cpu # Or cuda.
  tensorParallel: 1 # With cuda, also the GPUs that each pod requests.
  gpuResource: nvidia.com/gpu
  dtype: auto
  replicas: 2 # Unless it autoscales.
  autoscaling:
    # Needs canvass_worker_queue_tokens in the custom metrics API, as prometheus-adapter puts it.
    enabled: false
    minReplicas: 2
    maxReplicas: 8
    queuedTokens: 2048 # The mean to aim at, waiting or running on each worker.
    scaleDownAfterSeconds: 600
  # Requests equal the limits unless given. The worker sizes its threads and its cache from these.
  resources:
    limits:
      cpu: 4
      memory: 12Gi
  cacheStorage: 10Gi # The ephemeral storage to request, unless modelCache is persistent.
  flags: {} # More for canvass-worker, such as {cache-size: 2GiB}.
  image: "" # A whole reference, in place of the one above.
  listenHost: $(POD_IP) # On IPv6, "[$(POD_IP)]".
  startupSeconds: 1200 # The most time to download, load and profile the model.
  # The time for every scheduler to notice that a worker has come or gone: more than the cluster's
  # DNS caches an answer, which for CoreDNS is up to 30 seconds.
  discoverySeconds: 35
  drainTimeoutSeconds: 30
  runtimeClassName: ""
  env: []
  volumes: []
  volumeMounts: []
  podAnnotations: {}
  podLabels: {}
  serviceAccountName: ""
  podSecurityContext: {} # These two replace fields of the restricted ones.
  securityContext: {}
  initContainers: []
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}

# Other names for models; jev-latest is the one that a request with no model gets, and is required
# with several pools. Leave the revision out, so that the name holds while a pool rolls.
aliases: {}

# A ConfigMap that holds a file from `canvass calibrate`. A change to it needs no restart. A pool
# must name the model that it was made for.
calibration:
  configMap: ""
  key: calibration.json # With "", every key that ends in .json is a file of its own.

scheduler:
  replicas: 2 # Unless it autoscales.
  autoscaling:
    enabled: false
    minReplicas: 2
    maxReplicas: 8
    cpuPercent: 70 # Of its request.
  resources:
    requests:
      cpu: 500m
      memory: 512Mi
    limits:
      memory: 2Gi
  flags: {} # More for canvass-scheduler, such as {max-queued-tokens: 50000}.
  listenHost: 0.0.0.0 # On IPv6, "[::]".
  # gRPC clients reconnect this often, and so find new pods and leave stopping ones. Keep it well
  # under drainDelaySeconds.
  maxConnectionAgeSeconds: 20
  drainDelaySeconds: 30
  drainTimeoutSeconds: 30
  env: []
  podAnnotations: {}
  podLabels: {}
  serviceAccountName: ""
  podSecurityContext: {} # These two replace fields of the restricted ones.
  securityContext: {}
  initContainers: []
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}

service:
  type: ClusterIP
  grpcPort: 50051
  httpPort: 8080
  annotations: {}

# For HTTP. There is one if it has a host.
ingress:
  host: ""
  className: ""
  tlsSecret: ""
  annotations: {}

# Where workers keep models and profiles. Unless it is persistent, each pod downloads its own copy.
# If it is, a Job fetches each pool's model before an upgrade stops any worker.
modelCache:
  persistent: false # A GPU pool or an existingClaim turns it on.
  existingClaim: ""
  storageClass: ""
  accessMode: ReadWriteMany # ReadWriteOnce will do on a single node.
  size: 100Gi

hub:
  tokenSecret: "" # With the key `token`, for gated models.
  endpoint: "" # A mirror of the Hugging Face hub.

security:
  # With the key `keys`: one API key a line. Changes need no restart. If you name none, and require
  # no client certificates, the chart makes one. Name both Secrets if you deploy with `helm template`
  # or Argo CD, which would make new keys each time.
  apiKeysSecret: ""
  noAuth: false # Lets in whoever can reach the schedulers, with no key.
  tlsSecret: "" # With tls.crt and tls.key, for gRPC and HTTP.
  requireClientCertificates: false # Signed by that Secret's ca.crt.
  workerLink:
    keysSecret: "" # With the key `keys`; schedulers send the first. By default the chart makes one.
    # With tls.crt, tls.key and ca.crt, for mutual TLS. Both ends show this certificate.
    tlsSecret: ""
    tlsName: canvass-worker # A DNS name in it.

networkPolicy:
  enabled: true # Only schedulers may call workers.
  clients: [] # The NetworkPolicy peers that may call schedulers; empty for anyone.
  scrapers: # Those that may read metrics.
    - namespaceSelector: {}

disruptionBudget:
  enabled: true
  maxUnavailable: 1

monitoring:
  # These two need the Prometheus Operator's resource types.
  serviceMonitor: false
  alerts: false
  dashboards: false # A ConfigMap for Grafana's sidecar.
  interval: 15s
  labels: {} # Those that your Prometheus selects by, such as {release: kube-prometheus-stack}.
