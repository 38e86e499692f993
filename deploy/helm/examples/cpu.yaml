# A small model on CPUs: enough to try the chart on one node.
pools:
  default:
    model: HuggingFaceTB/SmolLM2-135M-Instruct
    resources:
      limits: {cpu: 1, memory: 2Gi}
