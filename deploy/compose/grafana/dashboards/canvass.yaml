apiVersion: 1
providers:
  - name: canvass
    folder: Canvass
    type: file
    options: {path: /etc/grafana/dashboards}
