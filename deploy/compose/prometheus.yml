global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: canvass-scheduler
    static_configs:
      - targets: ["scheduler:9090"]

  - job_name: canvass-worker
    dns_sd_configs:
      - {names: [worker], type: A, port: 9090}
    # A worker labels itself by the address that it listens on, which here is the same for all.
    metric_relabel_configs:
      - {source_labels: [instance], regex: "(.*):.*", replacement: "$1:50052", target_label: worker}
