# Prometheus alert rules. Every node reports the database's gauges, so those are merged with max.
groups:
  - name: feedmill
    rules:
      - alert: FeedmillDown
        expr: up{job="feedmill"} == 0 or feedmill_scheduler_up == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "Feedmill on {{ $labels.instance }} is down or stalled"

      - alert: FeedmillDatabaseDown
        expr: feedmill_database_up == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "Feedmill on {{ $labels.instance }} cannot read or write its database"

      - alert: FeedmillDeliveryDown
        expr: feedmill_delivery_up == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "Feedmill on {{ $labels.instance }} cannot use Redis"

      - alert: FeedmillDeliveryStalled
        expr: feedmill_delivery_stalled == 1
        labels: { severity: critical }
        annotations:
          summary: "Feedmill on {{ $labels.instance }} has messages to deliver and makes no progress"

      - alert: FeedmillRowsQuarantined
        expr: max without (instance, pod) (feedmill_quarantined_rows) > 0
        labels: { severity: warning }
        annotations:
          summary: "Rows that cannot be read: {{ $value }}; `feedmill quarantine` says how to repair them"

      - alert: FeedmillDeliveryStuck
        expr: max without (instance, pod) (feedmill_outbox_age_seconds) > 300
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Changes have waited {{ $value | humanizeDuration }} for Redis or for the app's workers"

      - alert: FeedmillOutboxFull
        expr: max without (instance, pod) (feedmill_outbox_full) == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Feeds with messages waiting are not scanned until the outbox is below max_outbox"

      - alert: FeedmillFeedsLate
        expr: max without (instance, pod) (feedmill_overdue_seconds) > 600
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Feeds are overdue by up to {{ $value | humanizeDuration }}"

      - alert: FeedmillFeedsFailing
        expr: max without (instance, pod) (feedmill_feeds_failing / feedmill_feeds) > 0.1
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of the feeds are failing"

      - alert: FeedmillRemovalsHeld
        expr: max without (instance, pod) (feedmill_feeds_held) > 0
        for: 2h
        labels: { severity: warning }
        annotations:
          summary: "Feeds with removals or a scan to review: {{ $value }}"

      - alert: FeedmillScansHeld
        expr: sum without (instance, pod) (increase(feedmill_guard_findings_total[2h])) > 0
        labels: { severity: warning }
        annotations:
          summary: "A {{ $labels.on }} guard holds a scan, so that feed's changes are not sent"

      - alert: FeedmillFeedsStale
        expr: max without (instance, pod) (feedmill_feeds_stale) > 0
        labels: { severity: warning }
        annotations:
          summary: "Feeds in which no record has changed for stale_after: {{ $value }}"

      - alert: FeedmillLocalFailures
        expr: increase(feedmill_scan_failures_total{code=~"spool|corrupt_state|database|internal"}[30m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "Scans on {{ $labels.instance }} fail with {{ $labels.code }}, which is not the feed's fault"

      - alert: FeedmillReloadRefused
        expr: feedmill_config_ok == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The config on {{ $labels.instance }} has a mistake, and the next start will fail"
