groups:
  - name: tidecast
    rules:
      - alert: TidecastMonitorDead
        expr: >-
          absent(tidecast_monitor_heartbeat_seconds) or time() - max(tidecast_monitor_heartbeat_seconds) > 900
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The monitor has finished no check for 15 minutes."
          runbook: >-
            Nothing is scored or retrained. Run `tidecast status`, and read the monitor's log. Restarting it loses
            nothing.
      - alert: TidecastLiveStepDead
        expr: absent(tidecast_live_heartbeat_seconds) or time() - max(tidecast_live_heartbeat_seconds) > 60
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The live step has stopped."
          runbook: >-
            New bars get no forecast, and promotions do not reach serving. Read its log, and check that the ledger
            answers. After a restart it makes up the missed bars, flagged late.
      - alert: TidecastStepsFailing
        expr: sum(rate(tidecast_live_errors_total[5m])) > 0 or sum(rate(tidecast_monitor_errors_total[15m])) > 0
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: "The live step or the monitor keeps failing at something."
          runbook: >-
            `tidecast status` names each fault and its remedy. The other models go on, and the
            failing step is tried again by itself.
      - alert: TidecastOutage
        expr: max by (model) (tidecast_outage) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "A service that {{ $labels.model }} needs is unavailable."
          runbook: >-
            `tidecast status` names it: the lake, MLflow, Kubernetes or Kubeflow. The champion is unchanged, and the
            monitor retries at each check. Restore the service; nothing else is needed.
      - alert: TidecastDataStale
        expr: max by (model) (tidecast_data_stale) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.model }} gets no new bars."
          runbook: >-
            Its GET route answers 503. Check the feed or the ingestion Job, and the exchange.
      - alert: TidecastFeedBroken
        expr: max by (model) (tidecast_feed_broken) == 1
        labels: {severity: critical}
        annotations:
          summary: "The feed of {{ $labels.model }} looks broken."
          runbook: >-
            `tidecast monitor NAME` says what it saw. Retraining waits, but forecasts go on; `tidecast models pause
            NAME` stops them. Ingest corrected bars, which replace the stored ones.
      - alert: TidecastDriftPersists
        expr: max by (model) (tidecast_drift_sigma) > max by (model) (tidecast_drift_threshold)
        for: 1d
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} has drifted for a day."
          runbook: >-
            The market is unlike the training period. The dashboard's Drift page shows what moved, and whether a
            retraining was promoted. Watch the coverage.
      - alert: TidecastCoverageOff
        expr: max by (model) (tidecast_coverage_off) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The 90% range of {{ $labels.model }} is miscalibrated."
          runbook: >-
            Do not size positions by it. Run `tidecast retrain NAME`, or `tidecast models rollback NAME` if it began
            with a promotion.
      - alert: TidecastRetrainingFailed
        expr: max by (model) (tidecast_retraining_failed) == 1
        labels: {severity: warning}
        annotations:
          summary: "A retraining of {{ $labels.model }} failed."
          runbook: >-
            The champion still serves, and the monitor tries again after a pause. `tidecast status` gives the reason.
            Mend it, and run `tidecast retrain NAME`.
      - alert: TidecastTritonFallback
        expr: sum(rate(tidecast_fallbacks_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The API runs graphs in process because Triton fails."
          runbook: >-
            The answers are the same. A reply's `fallback` gives the cause. Check Triton's pods and its access to the
            model repository; the live step reloads the models.
      - alert: TidecastApiErrors
        expr: >-
          sum(rate(tidecast_request_seconds_count{status=~"5.."}[5m])) > 0.05 *
          sum(rate(tidecast_request_seconds_count{route=~".* /v1/.*"}[5m]))
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Over 5% of the API's answers are errors."
          runbook: >-
            Each error's `detail` gives the cause: a pause, stale data or the online store. Run `tidecast status`.
      - alert: TidecastApiSlow
        expr: >-
          histogram_quantile(0.99, sum by (le) (rate(tidecast_request_seconds_bucket{route=~".*forecast"}[5m]))) >
          0.05
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "One forecast in a hundred takes over 50 ms."
          runbook: >-
            Compare the API's and Triton's CPU use with their requests, and add replicas. Clients should post only
            `history_bars` bars.
