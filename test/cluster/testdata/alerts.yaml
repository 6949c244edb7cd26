# For `promtool test rules`. Node "good" is healthy throughout, and must be in no alert.
rule_files: [../../../deploy/chart/files/alerts.yaml]
tests:
  - name: a driver that stays down, not one that restarts
    interval: 1m
    input_series:
      - {series: 'up{container="berth", node="bad"}', values: 0x20}
      - {series: 'up{container="berth", node="good"}', values: 1x8 0x3 1x9}
      - {series: 'up{container="other", node="good"}', values: 0x20}
    alert_rule_test:
      - alertname: BerthDriverDown
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, container: berth, node: bad}
            exp_annotations:
              summary: The Berth driver on bad does not answer.
              description: Running pods keep their volumes, but none can be created, mounted or deleted there. Run kubectl berth doctor.

  - name: unhealthy pools and volumes
    interval: 1m
    input_series:
      - {series: 'berth_pool_healthy{node="bad", pool="fast"}', values: 0x10}
      - {series: 'berth_pool_healthy{node="good", pool="fast"}', values: 1x10}
      - {series: 'berth_volume_healthy{node="bad", volume="pvc-1"}', values: 0x10}
      - {series: 'berth_volume_healthy{node="good", volume="pvc-2"}', values: 1x10}
      # A missing pool has no size, and is not also full.
      - {series: 'berth_pool_size_bytes{node="bad", pool="fast"}', values: 0x10}
      - {series: 'berth_pool_headroom_bytes{node="bad", pool="fast"}', values: 0x10}
      - {series: 'berth_pool_available_bytes{node="bad", pool="fast"}', values: 0x10}
    promql_expr_test:
      - expr: &firing count by (alertname, node) (ALERTS{alertstate="firing"})
        eval_time: 4m
      - expr: count by (alertname, node) (ALERTS)
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="BerthPoolUnhealthy", node="bad"}', value: 1}
          - {labels: '{alertname="BerthVolumeUnhealthy", node="bad"}', value: 1}

  - name: a pool that is full, and one that has eaten its headroom too
    interval: 1m
    input_series:
      - {series: 'berth_pool_size_bytes{node="good"}', values: 1000x40}
      - {series: 'berth_pool_headroom_bytes{node="good"}', values: 200x40}
      - {series: 'berth_pool_used_bytes{node="good"}', values: 700x40}
      - {series: 'berth_pool_promised_bytes{node="good"}', values: 10x40}
      - {series: 'berth_pool_available_bytes{node="good"}', values: 90x40}
      - {series: 'berth_pool_size_bytes{node="full"}', values: 1000x40}
      - {series: 'berth_pool_headroom_bytes{node="full"}', values: 200x40}
      - {series: 'berth_pool_used_bytes{node="full"}', values: 800x40}
      - {series: 'berth_pool_promised_bytes{node="full"}', values: 0x40}
      - {series: 'berth_pool_available_bytes{node="full"}', values: 0x40}
      - {series: 'berth_pool_size_bytes{node="overdrawn"}', values: 1000x40}
      - {series: 'berth_pool_headroom_bytes{node="overdrawn"}', values: 200x40}
      - {series: 'berth_pool_used_bytes{node="overdrawn"}', values: 800x40}
      - {series: 'berth_pool_promised_bytes{node="overdrawn"}', values: 150x40}
      - {series: 'berth_pool_available_bytes{node="overdrawn"}', values: 0x40}
    promql_expr_test:
      - expr: *firing
        eval_time: 35m
        exp_samples:
          - {labels: '{alertname="BerthPoolNearlyFull", node="full"}', value: 1}
          - {labels: '{alertname="BerthPoolNearlyFull", node="overdrawn"}', value: 1}
          - {labels: '{alertname="BerthPoolOverdrawn", node="overdrawn"}', value: 1}

  - name: trash that never empties, not trash that keeps refilling
    interval: 1m
    input_series:
      - {series: 'berth_pool_trash_items{node="bad"}', values: 1x60}
      - {series: 'berth_pool_trash_items{node="good"}', values: 3x20 0 3x20 0 3x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 60m
        exp_samples:
          - {labels: '{alertname="BerthTrashNotEmptying", node="bad"}', value: 1}

  - name: calls that keep failing, not refusals or one failure
    interval: 1m
    input_series:
      - {series: 'berth_call_duration_seconds_count{node="bad", method="NodeStageVolume", code="Internal"}', values: 0+1x30}
      - {series: 'berth_call_duration_seconds_count{node="good", method="CreateVolume", code="ResourceExhausted"}', values: 0+9x30}
      - {series: 'berth_call_duration_seconds_count{node="good", method="DeleteVolume", code="Internal"}', values: 0x10 1x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="BerthCallsFailing", node="bad"}', value: 1}
