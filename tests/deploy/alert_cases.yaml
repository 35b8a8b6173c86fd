# For `promtool test rules`. A sample a minute: '0+6000x60' is 100 tokens a second for an hour.
rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
  - name: no ready group
    interval: 1m
    input_series:
      # Never had a group.
      - {series: 'pando_router_workers{namespace="new", state="ready"}', values: 0x10}
      # One model loses its groups, and the other is lost to one router only.
      - {series: 'pando_router_workers{namespace="a", instance="r1", state="ready"}', values: 2x4 1x5}
      - {series: 'pando_router_workers{namespace="a", instance="r2", state="ready"}', values: 2x4 0x5}
      - {series: 'pando_router_model_ready_workers{namespace="a", instance="r1", model="lost"}', values: 1x4 0x5}
      - {series: 'pando_router_model_ready_workers{namespace="a", instance="r1", model="kept"}', values: 1x10}
      - {series: 'pando_router_model_ready_workers{namespace="a", instance="r2", model="kept"}', values: 1x4 0x5}
      # Loses its only model: one alert, not two.
      - {series: 'pando_router_workers{namespace="b", state="ready"}', values: 1x4 0x5}
      - {series: 'pando_router_model_ready_workers{namespace="b", model="only"}', values: 1x4 0x5}
    alert_rule_test:
      - {alertname: PandoNoReadyGroup, eval_time: 1m, exp_alerts: []}
      - alertname: PandoNoReadyGroup
        eval_time: 9m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: new}
            exp_annotations: {summary: No worker group is ready for any model.}
          - exp_labels: {severity: critical, namespace: a, model: lost}
            exp_annotations: {summary: No worker group is ready for lost.}
          - exp_labels: {severity: critical, namespace: b, model: only}
            exp_annotations: {summary: No worker group is ready for only.}

  - name: no router
    interval: 1m
    input_series:
      - {series: 'pando_worker_kv_tokens{namespace="lost", state="free"}', values: 100x10}
      - {series: 'pando_router_workers{namespace="lost", instance="r1", state="ready"}', values: 1x4 stale}
      - {series: 'pando_worker_kv_tokens{namespace="kept", state="free"}', values: 100x10}
      - {series: 'pando_router_workers{namespace="kept", instance="r1", state="ready"}', values: 1x4 stale}
      - {series: 'pando_router_workers{namespace="kept", instance="r2", state="ready"}', values: 1x10}
    alert_rule_test:
      - {alertname: PandoNoRouter, eval_time: 6m, exp_alerts: []}
      - alertname: PandoNoRouter
        eval_time: 9m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: lost}
            exp_annotations: {summary: "Worker groups are running, but no router answers a scrape."}

  - name: slow first token
    interval: 1m
    input_series:
      - {series: 'pando_router_time_to_first_token_seconds_bucket{model="slow", le="5"}', values: 0+90x20}
      - {series: 'pando_router_time_to_first_token_seconds_bucket{model="slow", le="10"}', values: 0+100x20}
      - {series: 'pando_router_time_to_first_token_seconds_bucket{model="slow", le="+Inf"}', values: 0+100x20}
      - {series: 'pando_router_time_to_first_token_seconds_bucket{model="quick", le="5"}', values: 0+97x20}
      - {series: 'pando_router_time_to_first_token_seconds_bucket{model="quick", le="10"}', values: 0+100x20}
      - {series: 'pando_router_time_to_first_token_seconds_bucket{model="quick", le="+Inf"}', values: 0+100x20}
      - {series: 'pando_router_time_to_first_token_seconds_bucket{model="idle", le="5"}', values: 0x20}
      - {series: 'pando_router_time_to_first_token_seconds_bucket{model="idle", le="10"}', values: 7x20}
      - {series: 'pando_router_time_to_first_token_seconds_bucket{model="idle", le="+Inf"}', values: 7x20}
    alert_rule_test:
      - {alertname: PandoSlowFirstToken, eval_time: 8m, exp_alerts: []}
      - alertname: PandoSlowFirstToken
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, model: slow}
            exp_annotations: {summary: One request in twenty to slow waits over 5 s for its first token.}

  # Most models hit 80% for three hours, and 20% from then on.
  - name: hit rate below baseline
    interval: 1m
    input_series:
      - {series: 'pando_worker_prompt_tokens_total{model="dropped"}', values: 0+6000x240}
      - {series: 'pando_worker_cached_prompt_tokens_total{model="dropped", tier="device"}', values: 0+4800x179 864000+1200x60}
      - {series: 'pando_worker_prompt_tokens_total{model="steady"}', values: 0+6000x240}
      - {series: 'pando_worker_cached_prompt_tokens_total{model="steady", tier="device"}', values: 0+4800x240}
      - {series: 'pando_worker_prompt_tokens_total{model="always-low"}', values: 0+6000x240}
      - {series: 'pando_worker_cached_prompt_tokens_total{model="always-low", tier="device"}', values: 0+1200x240}
      - {series: 'pando_worker_prompt_tokens_total{model="nearly-idle"}', values: 0+6000x179 1080000+60x60}
      - {series: 'pando_worker_cached_prompt_tokens_total{model="nearly-idle", tier="device"}', values: 0+4800x179 864000x60}
      - {series: 'pando_worker_prompt_tokens_total{model="woken"}', values: 0+6000x119 720000x59 720000+6000x60}
      - {series: 'pando_worker_cached_prompt_tokens_total{model="woken", tier="device"}', values: 0+4800x119 576000x59 576000+1200x60}
      - {series: 'pando_worker_prompt_tokens_total{model="restarted"}', values: 0+6000x179 0+6000x60}
      - {series: 'pando_worker_cached_prompt_tokens_total{model="restarted", tier="device"}', values: 0+4800x179 0+1200x60}
      - {series: 'pando_worker_prompt_tokens_total{model="grown", instance="old"}', values: 0+6000x240}
      - {series: 'pando_worker_cached_prompt_tokens_total{model="grown", instance="old", tier="device"}', values: 0+4800x240}
      - {series: 'pando_worker_prompt_tokens_total{model="grown", instance="new"}', values: _x180 0+6000x60}
      - {series: 'pando_worker_cached_prompt_tokens_total{model="grown", instance="new", tier="device"}', values: _x180 0x60}
    alert_rule_test:
      - {alertname: PandoHitRateBelowBaseline, eval_time: 175m, exp_alerts: []}
      - alertname: PandoHitRateBelowBaseline
        eval_time: 205m
        exp_alerts:
          - exp_labels: {severity: warning, model: dropped}
            exp_annotations: {summary: The hit rate of dropped is under 70% of its baseline.}
      # A cache that never warms is no longer excused.
      - alertname: PandoHitRateBelowBaseline
        eval_time: 235m
        exp_alerts:
          - exp_labels: {severity: warning, model: dropped}
            exp_annotations: {summary: The hit rate of dropped is under 70% of its baseline.}
          - exp_labels: {severity: warning, model: woken}
            exp_annotations: {summary: The hit rate of woken is under 70% of its baseline.}
          - exp_labels: {severity: warning, model: restarted}
            exp_annotations: {summary: The hit rate of restarted is under 70% of its baseline.}
          - exp_labels: {severity: warning, model: grown}
            exp_annotations: {summary: The hit rate of grown is under 70% of its baseline.}

  - name: predicted hits far from actual
    interval: 1m
    input_series:
      - {series: 'pando_worker_prompt_tokens_total{model="over"}', values: 0+6000x30}
      - {series: 'pando_router_prompt_tokens_total{model="over"}', values: 0+6000x30}
      - {series: 'pando_router_predicted_cached_tokens_total{model="over"}', values: 0+4800x30}
      - {series: 'pando_router_cached_prompt_tokens_total{model="over"}', values: 0+1800x30}
      - {series: 'pando_worker_prompt_tokens_total{model="under"}', values: 0+6000x30}
      - {series: 'pando_router_prompt_tokens_total{model="under"}', values: 0+6000x30}
      - {series: 'pando_router_predicted_cached_tokens_total{model="under"}', values: 0x30}
      - {series: 'pando_router_cached_prompt_tokens_total{model="under"}', values: 0+1800x30}
      - {series: 'pando_worker_prompt_tokens_total{model="close"}', values: 0+6000x30}
      - {series: 'pando_router_prompt_tokens_total{model="close"}', values: 0+6000x30}
      - {series: 'pando_router_predicted_cached_tokens_total{model="close"}', values: 0+4500x30}
      - {series: 'pando_router_cached_prompt_tokens_total{model="close"}', values: 0+4800x30}
      - {series: 'pando_worker_prompt_tokens_total{model="nearly-idle"}', values: 0+60x30}
      - {series: 'pando_router_prompt_tokens_total{model="nearly-idle"}', values: 0+60x30}
      - {series: 'pando_router_predicted_cached_tokens_total{model="nearly-idle"}', values: 0+60x30}
      - {series: 'pando_router_cached_prompt_tokens_total{model="nearly-idle"}', values: 0x30}
    alert_rule_test:
      - {alertname: PandoPredictedHitsFarFromActual, eval_time: 10m, exp_alerts: []}
      - alertname: PandoPredictedHitsFarFromActual
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, model: over}
            exp_annotations: {summary: The routers misjudge what is cached for over.}
          - exp_labels: {severity: warning, model: under}
            exp_annotations: {summary: The routers misjudge what is cached for under.}

  - name: eviction churn
    interval: 1m
    input_series:
      - {series: 'pando_worker_kv_tokens{instance="churning", state="evictable"}', values: 9000x30}
      - {series: 'pando_worker_kv_tokens{instance="churning", state="locked"}', values: 1000x30}
      - {series: 'pando_worker_evicted_tokens_total{instance="churning"}', values: 0+5000x30}
      - {series: 'pando_worker_kv_tokens{instance="full", state="evictable"}', values: 1000x30}
      - {series: 'pando_worker_kv_tokens{instance="full", state="locked"}', values: 9000x30}
      - {series: 'pando_worker_evicted_tokens_total{instance="full"}', values: 0+1000x30}
      - {series: 'pando_worker_kv_tokens{instance="idle", state="free"}', values: 10000x30}
      - {series: 'pando_worker_evicted_tokens_total{instance="idle"}', values: 0x30}
    alert_rule_test:
      - {alertname: PandoEvictionChurn, eval_time: 10m, exp_alerts: []}
      - alertname: PandoEvictionChurn
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, instance: churning}
            exp_annotations: {summary: The group churning replaces its whole cache in under five minutes.}

  - name: kernel fallback
    interval: 1m
    input_series:
      - {series: 'pando_worker_kernel_fallback{instance="w", operation="attend"}', values: 1x10}
      - {series: 'pando_worker_kernel_fallback{instance="w", operation="matmul"}', values: 0x10}
    alert_rule_test:
      - {alertname: PandoKernelFallback, eval_time: 1m, exp_alerts: []}
      - alertname: PandoKernelFallback
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning, instance: w, operation: attend}
            exp_annotations: {summary: The group w runs attend on a slow kernel.}

  - name: disk cache
    interval: 1m
    input_series:
      - {series: 'pando_worker_disk_cache_on{instance="full"}', values: 1 1 0x10}
      - {series: 'pando_worker_disk_cache_on{instance="well"}', values: 1x12}
    alert_rule_test:
      - {alertname: PandoDiskCacheOff, eval_time: 3m, exp_alerts: []}
      - alertname: PandoDiskCacheOff
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: full}
            exp_annotations: {summary: The group full has turned its disk cache off.}

  - name: failover
    interval: 1m
    input_series:
      - {series: 'pando_router_failover_failures_total{reason="two_deaths"}', values: 0x3 1x20}
      - {series: 'pando_router_failover_failures_total{reason="no_group"}', values: 0x24}
    alert_rule_test:
      - alertname: PandoFailoverFailed
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, reason: two_deaths}
            exp_annotations: {summary: A request lost its group and was not answered (two_deaths).}
      - {alertname: PandoFailoverFailed, eval_time: 20m, exp_alerts: []}

  - name: certificates
    interval: 1m
    input_series:
      # The clock starts at 0. One has six days left until it is renewed, and the other eight.
      - {series: 'pando_certificate_expiry_timestamp_seconds{use="cluster"}', values: 518400x10 9000000x5}
      - {series: 'pando_certificate_expiry_timestamp_seconds{use="clients"}', values: 691200x16}
      - {series: 'pando_certificate_reload_failing{instance="stuck", use="clients"}', values: 0 1x15}
      - {series: 'pando_certificate_reload_failing{instance="brief", use="clients"}', values: 0x7 1 0x7}
    alert_rule_test:
      - alertname: PandoCertificateExpiring
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning, use: cluster}
            exp_annotations: {summary: A certificate (cluster) expires within a week.}
      - {alertname: PandoCertificateExpiring, eval_time: 14m, exp_alerts: []}
      - {alertname: PandoCertificateReloadFailing, eval_time: 3m, exp_alerts: []}
      - alertname: PandoCertificateReloadFailing
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning, instance: stuck, use: clients}
            exp_annotations: {summary: The server stuck cannot use its new certificate files.}
