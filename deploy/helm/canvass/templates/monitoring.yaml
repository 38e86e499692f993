{{- $name := include "canvass.name" . }}
{{- $monitoring := .Values.monitoring }}
{{- $labels := mergeOverwrite (include "canvass.labels" (list .) | fromYaml) $monitoring.labels }}
{{- if $monitoring.serviceMonitor }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  labels: {{- toYaml $labels | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "canvass.selector" (list .) | nindent 6 }}
  endpoints:
    - port: metrics
      interval: {{ $monitoring.interval }}
      # The alerts know the jobs as canvass-scheduler and canvass-worker.
      relabelings:
        - action: replace
          sourceLabels: [__meta_kubernetes_service_label_app_kubernetes_io_component]
          targetLabel: job
          replacement: canvass-$1
{{- end }}
{{- if $monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  labels: {{- toYaml $labels | nindent 4 }}
spec: {{- .Files.Get "alerts.yml" | nindent 2 }}
{{- end }}
{{- if $monitoring.dashboards }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-dashboards
  labels:
    grafana_dashboard: "1"
    {{- toYaml $labels | nindent 4 }}
data:
  {{- range $path, $_ := .Files.Glob "dashboards/*.json" }}
  canvass-{{ base $path }}: {{ $.Files.Get $path | quote }}
  {{- end }}
{{- end }}
