# A large model split over four GPUs in each worker, beside a small one on CPUs.
pools:
  default: null
  large:
    model: Qwen/Qwen3-32B
    device: cuda
    tensorParallel: 4
    resources:
      limits: {cpu: 16, memory: 128Gi}
  small:
    model: HuggingFaceTB/SmolLM2-360M-Instruct

aliases:
  jev-latest: Qwen/Qwen3-32B
  quick: HuggingFaceTB/SmolLM2-360M-Instruct

modelCache:
  size: 200Gi
