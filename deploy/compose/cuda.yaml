# Puts the worker on a GPU. It needs the NVIDIA Container Toolkit.
#
#   docker compose -f deploy/compose/compose.yaml -f deploy/compose/cuda.yaml up --build
services:
  worker:
    image: canvass:0.1.0-cuda
    build:
      args: {DEVICE: cuda}
    environment: [CANVASS_DEVICE=cuda]
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: 1, capabilities: [gpu]}
