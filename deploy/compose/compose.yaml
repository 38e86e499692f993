# Canvass with Prometheus and Grafana, on this machine's loopback address.
#
#   docker compose -f deploy/compose/compose.yaml up --build
#
# The playground is on port 8080, gRPC on 50051, Grafana on 3000 and Prometheus on 9090. The first
# start makes an API key, which this prints:
#
#   docker compose -f deploy/compose/compose.yaml exec scheduler cat /cache/keys
name: canvass

x-confined: &confined
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

services:
  scheduler:
    <<: *confined
    image: canvass-scheduler:0.1.0
    build: {context: ../.., dockerfile: deploy/images/Dockerfile, target: scheduler}
    entrypoint: [canvass-scheduler]
    command:
      - --listen=0.0.0.0:50051
      - --http-listen=0.0.0.0:8080
      - --metrics-listen=0.0.0.0:9090
      - --worker-dns=worker:50052
      - --api-keys=/cache/keys
      - --make-key
    volumes: ["keys:/cache"]
    ports: ["127.0.0.1:50051:50051", "127.0.0.1:8080:8080"]
    stop_grace_period: 40s
    depends_on: [worker] # So that it stops first, while its requests can still be answered.

  # For more, add `--scale worker=2`, and share the CPUs out with CANVASS_THREADS.
  worker:
    <<: *confined
    image: canvass:0.1.0
    build: {context: ../.., dockerfile: deploy/images/Dockerfile, target: worker}
    entrypoint: [canvass-worker]
    command:
      - --listen=0.0.0.0:50052
      - --metrics-listen=0.0.0.0:9090
      - --no-auth # No port of it is published.
    environment: [CANVASS_MODEL, CANVASS_DTYPE, CANVASS_THREADS, CANVASS_CACHE_SIZE, HF_TOKEN]
    volumes: ["cache:/cache"]
    tmpfs: [/tmp]
    stop_grace_period: 40s

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../helm/canvass/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true" # To view. Editing needs a login.
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/overview.json
    volumes:
      - ./grafana/datasources:/etc/grafana/provisioning/datasources:ro
      - ./grafana/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ../helm/canvass/dashboards:/etc/grafana/dashboards:ro
    ports: ["127.0.0.1:3000:3000"]

volumes:
  cache:
  keys:
  prometheus:
