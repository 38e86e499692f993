# For `promtool test rules`. Each test gives one alert a namespace in which it must fire, and where
# it could be fooled, one in which it must not.
rule_files: [../../deploy/helm/canvass/alerts.yml]
evaluation_interval: 1m

tests:
  - interval: 1m
    input_series:
      - {series: 'canvass_ready{namespace="bad", instance="a"}', values: 0x10}
      - {series: 'canvass_ready{namespace="good", instance="a"}', values: 0x10}
      - {series: 'canvass_ready{namespace="good", instance="b"}', values: 1x10}
    alert_rule_test:
      - alertname: CanvassNotReady
        eval_time: 3m
        exp_alerts:
          - exp_labels: {namespace: bad, severity: critical}
            exp_annotations:
              summary: No scheduler has a worker that can answer.
              runbook: docs/monitoring.md#canvassnotready

  # In "good", a revision has been replaced by the next.
  - interval: 1m
    input_series:
      - {series: 'canvass_worker_up{namespace="bad", model="a/b@1"}', values: 1x5 stale}
      - {series: 'canvass_worker_up{namespace="good", model="a/b@1"}', values: 1x5 stale}
      - {series: 'canvass_worker_up{namespace="good", model="a/b@2"}', values: _x4 1x20}
    alert_rule_test:
      - alertname: CanvassModelDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: {namespace: bad, id: a/b, severity: critical}
            exp_annotations:
              summary: a/b has no ready worker.
              runbook: docs/monitoring.md#canvassmodeldown

  - interval: 1m
    input_series:
      - {series: 'up{job="canvass-worker", instance="stuck"}', values: 0x40}
      - {series: 'up{job="canvass-worker", instance="loading"}', values: _x14 0x25}
      - {series: 'up{job="other", instance="a"}', values: 0x40}
    alert_rule_test:
      - alertname: CanvassTargetDown
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: canvass-worker, instance: stuck, severity: warning}
            exp_annotations:
              summary: stuck does not answer scrapes.
              runbook: docs/monitoring.md#canvasstargetdown

  - interval: 1m
    input_series:
      - {series: 'canvass_requests_total{namespace="bad", code="OK"}', values: 0+90x20}
      - {series: 'canvass_requests_total{namespace="bad", code="INTERNAL"}', values: 0+10x20}
      - {series: 'canvass_requests_total{namespace="good", code="INVALID_ARGUMENT"}', values: 0+50x20}
    alert_rule_test:
      - alertname: CanvassServerErrors
        eval_time: 15m
        exp_alerts:
          - exp_labels: {namespace: bad, severity: critical}
            exp_annotations:
              summary: 10% of calls fail through no fault of the caller.
              runbook: docs/monitoring.md#canvassservererrors

  - interval: 1m
    input_series:
      - {series: 'canvass_requests_total{namespace="bad"}', values: 0+1000x20}
      - {series: 'canvass_refusals_total{namespace="bad", reason="tokens"}', values: 0+200x20}
      - {series: 'canvass_requests_total{namespace="good"}', values: 0+1000x20}
      - {series: 'canvass_refusals_total{namespace="good", reason="tokens"}', values: 0+1x20}
    alert_rule_test:
      - alertname: CanvassOverloaded
        eval_time: 15m
        exp_alerts:
          - exp_labels: {namespace: bad, severity: warning}
            exp_annotations:
              summary: 20% of calls are refused for overload.
              runbook: docs/monitoring.md#canvassoverloaded

  - interval: 1m
    input_series:
      - {series: 'canvass_request_queue_seconds_bucket{model="slow", le="2.5"}', values: 0+80x20}
      - {series: 'canvass_request_queue_seconds_bucket{model="slow", le="5"}', values: 0+100x20}
      - {series: 'canvass_request_queue_seconds_bucket{model="slow", le="+Inf"}', values: 0+100x20}
      - {series: 'canvass_request_queue_seconds_bucket{model="fine", le="2.5"}', values: 0+95x20}
      - {series: 'canvass_request_queue_seconds_bucket{model="fine", le="5"}', values: 0+100x20}
      - {series: 'canvass_request_queue_seconds_bucket{model="fine", le="+Inf"}', values: 0+100x20}
    alert_rule_test:
      - alertname: CanvassSlowQueue
        eval_time: 15m
        exp_alerts:
          - exp_labels: {model: slow, severity: warning}
            exp_annotations:
              summary: A tenth of the requests for slow wait over 2.5 s for a worker.
              runbook: docs/monitoring.md#canvassslowqueue

  - interval: 1m
    input_series:
      - {series: 'canvass_retries_total{model="flapping"}', values: 0+1x40}
      - {series: 'canvass_retries_total{model="once"}', values: 0x29 9x10}
    alert_rule_test:
      - alertname: CanvassWorkersFailing
        eval_time: 35m
        exp_alerts:
          - exp_labels: {model: flapping, severity: warning}
            exp_annotations:
              summary: Workers of flapping keep dying or stalling.
              runbook: docs/monitoring.md#canvassworkersfailing

  - interval: 1m
    input_series:
      - {series: 'canvass_worker_cache_pinned_ratio{worker="full"}', values: 0.97x20}
      - {series: 'canvass_worker_cache_pinned_ratio{worker="half"}', values: 0.5x20}
    alert_rule_test:
      - alertname: CanvassCacheFull
        eval_time: 15m
        exp_alerts:
          - exp_labels: {worker: full, severity: warning}
            exp_annotations:
              summary: Running requests fill the cache of full.
              runbook: docs/monitoring.md#canvasscachefull

  - interval: 1m
    input_series:
      - {series: 'canvass_prediction_error_ratio_bucket{model="off", le="0.5"}', values: 0+10x40}
      - {series: 'canvass_prediction_error_ratio_bucket{model="off", le="1"}', values: 0+100x40}
      - {series: 'canvass_prediction_error_ratio_bucket{model="off", le="+Inf"}', values: 0+100x40}
      - {series: 'canvass_prediction_error_ratio_bucket{model="true", le="0.5"}', values: 0+90x40}
      - {series: 'canvass_prediction_error_ratio_bucket{model="true", le="+Inf"}', values: 0+100x40}
    alert_rule_test:
      - alertname: CanvassPredictionsOff
        eval_time: 35m
        exp_alerts:
          - exp_labels: {model: "off", severity: info}
            exp_annotations:
              summary: Predicted times for off are off by more than half.
              runbook: docs/monitoring.md#canvasspredictionsoff

  - interval: 1m
    input_series:
      - {series: 'canvass_worker_kernel_enabled{worker="w", kernel="attention"}', values: 0x10}
      - {series: 'canvass_worker_kernel_enabled{worker="w", kernel="norm"}', values: 1x10}
    alert_rule_test:
      - alertname: CanvassKernelDisabled
        eval_time: 6m
        exp_alerts:
          - exp_labels: {worker: w, kernel: attention, severity: warning}
            exp_annotations:
              summary: w switched its attention kernel off.
              runbook: docs/monitoring.md#canvasskerneldisabled

  - interval: 1m
    input_series:
      - {series: 'canvass_file_reload_failed{file="api_keys"}', values: 0 1x5}
      - {series: 'canvass_file_reload_failed{file="aliases"}', values: 0x6}
    alert_rule_test:
      - alertname: CanvassReloadFailed
        eval_time: 3m
        exp_alerts:
          - exp_labels: {file: api_keys, severity: warning}
            exp_annotations:
              summary: The api_keys file is at fault, and has not taken full effect.
              runbook: docs/monitoring.md#canvassreloadfailed

  - interval: 1m
    input_series:
      - {series: canvass_near_misses_total, values: 0+1x10}
    alert_rule_test:
      - alertname: CanvassNearMisses
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Questions that nearly match a calibrated one are answered without its fit.
              runbook: docs/monitoring.md#canvassnearmisses
