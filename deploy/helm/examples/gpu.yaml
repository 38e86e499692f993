# One GPU for each worker, with autoscaling, keys, TLS and monitoring.
pools:
  default:
    model: ibm-granite/granite-3.3-2b-instruct
    device: cuda
    autoscaling: {enabled: true, minReplicas: 2, maxReplicas: 8, queuedTokens: 16384}

security:
  apiKeysSecret: canvass-keys
  tlsSecret: canvass-tls
  workerLink:
    keysSecret: canvass-link-keys
    tlsSecret: canvass-link-tls

monitoring:
  serviceMonitor: true
  alerts: true
  dashboards: true
