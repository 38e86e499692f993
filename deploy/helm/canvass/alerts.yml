# Prometheus alert rules. Each has a section under its name in docs/monitoring.md.
groups:
  - name: canvass
    rules:
      - alert: CanvassNotReady
        expr: max by (namespace) (canvass_ready) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No scheduler has a worker that can answer.
          runbook: docs/monitoring.md#canvassnotready

      # A model's series end when its last worker leaves DNS, so its absence is looked for too.
      - alert: CanvassModelDown
        expr: |
          group by (namespace, id) (label_replace(
            max_over_time(canvass_worker_up{model!=""}[30m]) == 1, "id", "$1", "model", "([^@]*).*"))
          unless group by (namespace, id) (label_replace(
            canvass_worker_up == 1, "id", "$1", "model", "([^@]*).*"))
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.id }} has no ready worker."
          runbook: docs/monitoring.md#canvassmodeldown

      - alert: CanvassTargetDown
        expr: up{job=~"canvass.*"} == 0
        for: 25m # A worker does not answer while it loads its model.
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."
          runbook: docs/monitoring.md#canvasstargetdown

      - alert: CanvassServerErrors
        expr: |
          sum by (namespace) (rate(canvass_requests_total{code=~"INTERNAL|UNKNOWN|UNAVAILABLE|ABORTED"}[5m]))
          / sum by (namespace) (rate(canvass_requests_total[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of calls fail through no fault of the caller."
          runbook: docs/monitoring.md#canvassservererrors

      - alert: CanvassOverloaded
        expr: |
          sum by (namespace) (rate(canvass_refusals_total[5m]))
          / sum by (namespace) (rate(canvass_requests_total[5m])) > 0.01
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of calls are refused for overload."
          runbook: docs/monitoring.md#canvassoverloaded

      - alert: CanvassSlowQueue
        expr: |
          histogram_quantile(0.9,
            sum by (namespace, model, le) (rate(canvass_request_queue_seconds_bucket[5m]))) > 2.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A tenth of the requests for {{ $labels.model }} wait over 2.5 s for a worker."
          runbook: docs/monitoring.md#canvassslowqueue

      - alert: CanvassWorkersFailing
        expr: sum by (namespace, model) (rate(canvass_retries_total[10m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Workers of {{ $labels.model }} keep dying or stalling."
          runbook: docs/monitoring.md#canvassworkersfailing

      - alert: CanvassCacheFull
        expr: avg_over_time(canvass_worker_cache_pinned_ratio[5m]) > 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Running requests fill the cache of {{ $labels.worker }}."
          runbook: docs/monitoring.md#canvasscachefull

      - alert: CanvassPredictionsOff
        expr: |
          histogram_quantile(0.5,
            sum by (namespace, model, le) (rate(canvass_prediction_error_ratio_bucket[15m]))) > 0.5
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "Predicted times for {{ $labels.model }} are off by more than half."
          runbook: docs/monitoring.md#canvasspredictionsoff

      - alert: CanvassKernelDisabled
        # A group has no graphs, and most cards lack the library's grouped product.
        expr: canvass_worker_kernel_enabled{kernel!~"graphs|library_grouped_product"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.worker }} switched its {{ $labels.kernel }} kernel off."
          runbook: docs/monitoring.md#canvasskerneldisabled

      - alert: CanvassReloadFailed
        expr: max by (namespace, file) (canvass_file_reload_failed) == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.file }} file is at fault, and has not taken full effect."
          runbook: docs/monitoring.md#canvassreloadfailed

      - alert: CanvassNearMisses
        expr: sum by (namespace) (rate(canvass_near_misses_total[10m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Questions that nearly match a calibrated one are answered without its fit.
          runbook: docs/monitoring.md#canvassnearmisses
