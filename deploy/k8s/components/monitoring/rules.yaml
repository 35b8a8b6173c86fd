# Without its first lines this is a plain rule file: sed '1,/^spec:/d' rules.yaml
# docs/monitoring.md says what to do about each alert.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: pando
spec:
  groups:
    - name: pando.records
      rules:
        - record: model:pando_prompt_tokens:rate5m
          expr: sum by (namespace, model) (rate(pando_worker_prompt_tokens_total[5m]))
        - record: model:pando_cached_prompt_tokens:rate5m
          expr: sum by (namespace, model) (rate(pando_worker_cached_prompt_tokens_total[5m]))
        - record: model:pando_hit_rate:ratio_rate5m
          expr: model:pando_cached_prompt_tokens:rate5m / (model:pando_prompt_tokens:rate5m > 0)
        # The day before the last half hour, so that a drop does not pull its own baseline down.
        - record: model:pando_hit_rate:baseline
          expr: |
            sum_over_time(model:pando_cached_prompt_tokens:rate5m[1d] offset 30m)
              / (sum_over_time(model:pando_prompt_tokens:rate5m[1d] offset 30m) > 0)
        # Groups that have appeared or restarted in the last half hour.
        - record: model:pando_warming_groups:count
          expr: |
            count by (namespace, model) (
              resets(pando_worker_prompt_tokens_total[30m]) > 0
                or (pando_worker_prompt_tokens_total unless pando_worker_prompt_tokens_total offset 30m)
            )
        # Predicted less actual hits, as a share of the prompt tokens.
        - record: model:pando_prediction_error:ratio_rate5m
          expr: |
            (
              sum by (namespace, model) (rate(pando_router_predicted_cached_tokens_total[5m]))
                - sum by (namespace, model) (rate(pando_router_cached_prompt_tokens_total[5m]))
            ) / (sum by (namespace, model) (rate(pando_router_prompt_tokens_total[5m])) > 0)
        - record: model:pando_time_to_first_token_seconds:p95_rate5m
          expr: |
            histogram_quantile(0.95,
              sum by (namespace, model, le) (rate(pando_router_time_to_first_token_seconds_bucket[5m])))
        # How long evictions take to replace a group's whole pool.
        - record: instance:pando_kv_turnover_seconds:rate5m
          expr: |
            sum by (namespace, model, instance) (pando_worker_kv_tokens)
              / (sum by (namespace, model, instance) (rate(pando_worker_evicted_tokens_total[5m])) > 0)

    - name: pando.alerts
      rules:
        - alert: PandoNoReadyGroup
          expr: max by (namespace, model) (pando_router_model_ready_workers) == 0
            or max by (namespace) (pando_router_workers{state="ready"}) == 0
            unless on (namespace) pando_router_model_ready_workers
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: No worker group is ready for {{ or $labels.model "any model" }}.
        # Without a router's metrics, the alert above cannot fire.
        - alert: PandoNoRouter
          expr: count by (namespace) (pando_worker_kv_tokens) unless on (namespace) pando_router_workers
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: Worker groups are running, but no router answers a scrape.
        - alert: PandoSlowFirstToken
          expr: model:pando_time_to_first_token_seconds:p95_rate5m > 5
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: One request in twenty to {{ $labels.model }} waits over 5 s for its first token.
        - alert: PandoHitRateBelowBaseline
          expr: |
            model:pando_hit_rate:ratio_rate5m < 0.7 * (model:pando_hit_rate:baseline > 0.1)
              and min_over_time(model:pando_prompt_tokens:rate5m[30m]) > 50
              unless model:pando_warming_groups:count
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: The hit rate of {{ $labels.model }} is under 70% of its baseline.
        - alert: PandoPredictedHitsFarFromActual
          expr: |
            abs(model:pando_prediction_error:ratio_rate5m) > 0.2
              and model:pando_prompt_tokens:rate5m > 50
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: The routers misjudge what is cached for {{ $labels.model }}.
        - alert: PandoEvictionChurn
          expr: instance:pando_kv_turnover_seconds:rate5m < 300
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: The group {{ $labels.instance }} replaces its whole cache in under five minutes.
        - alert: PandoKernelFallback
          expr: max by (namespace, model, instance, operation) (pando_worker_kernel_fallback) > 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: The group {{ $labels.instance }} runs {{ $labels.operation }} on a slow kernel.
        - alert: PandoDiskCacheOff
          expr: min by (namespace, model, instance) (pando_worker_disk_cache_on) == 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: The group {{ $labels.instance }} has turned its disk cache off.
        - alert: PandoFailoverFailed
          expr: sum by (namespace, reason) (increase(pando_router_failover_failures_total[10m])) > 0
          labels: {severity: warning}
          annotations:
            summary: A request lost its group and was not answered ({{ $labels.reason }}).
        - alert: PandoCertificateExpiring
          expr: min by (namespace, use) (pando_certificate_expiry_timestamp_seconds) - time() < 7 * 86400
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: A certificate ({{ $labels.use }}) expires within a week.
        - alert: PandoCertificateReloadFailing
          expr: max by (namespace, instance, use) (pando_certificate_reload_failing) > 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: The server {{ $labels.instance }} cannot use its new certificate files.
