groups:
  - name: berth
    rules:
      - alert: BerthDriverDown
        expr: up{container="berth"} == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The Berth driver on {{ $labels.node }} does not answer.
          description: Running pods keep their volumes, but none can be created, mounted or deleted there. Run kubectl berth doctor.
      - alert: BerthPoolUnhealthy
        expr: berth_pool_healthy == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Pool {{ $labels.pool }} on {{ $labels.node }} is missing or damaged.
          description: Run kubectl berth doctor for the cause and the remedy.
      - alert: BerthPoolNearlyFull
        expr: berth_pool_available_bytes / (berth_pool_size_bytes - berth_pool_headroom_bytes > 0) < 0.1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Pool {{ $labels.pool }} on {{ $labels.node }} has {{ $value | humanizePercentage }} left for new volumes.
          description: New claims, growth and snapshots will soon be refused there. Grow the disk, or delete or move volumes.
      - alert: BerthPoolOverdrawn
        expr: (berth_pool_size_bytes - berth_pool_used_bytes - berth_pool_promised_bytes) / (berth_pool_headroom_bytes > 0) < 0.5
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Pool {{ $labels.pool }} on {{ $labels.node }} has lost over half of its headroom.
          description: Unenforced volumes or other programs are filling the disk, so directory volumes may run out before their size. Free space there.
      - alert: BerthTrashNotEmptying
        expr: min_over_time(berth_pool_trash_items[15m]) > 0
        for: 45m
        labels: {severity: warning}
        annotations:
          summary: Deleted volumes in pool {{ $labels.pool }} on {{ $labels.node }} have not given their space back.
          description: The driver's log says what it cannot remove.
      - alert: BerthVolumeUnhealthy
        expr: berth_volume_healthy == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Volume {{ $labels.volume }} on {{ $labels.node }} is unhealthy.
          description: Run kubectl berth doctor for the cause and the remedy.
      - alert: BerthCallsFailing
        expr: >-
          sum by (node, method) (
            rate(berth_call_duration_seconds_count{code=~"Internal|Unknown|DataLoss|Unavailable"}[10m])
            or 0 * rate(berth_call_duration_seconds_count[10m])
          ) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.method }} keeps failing on {{ $labels.node }}."
          description: The driver's log has the errors. Calls that are refused for lack of room do not count.
