# Prometheus alert rules for Maskwright. docs/operations.md says what to do about each.
groups:
  - name: maskwright
    rules:
      - alert: MaskwrightConstraintFlood
        expr: increase(maskwright_guard_reports_total{event="constraint_flood"}[20m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A client is sending many unique constraints; the guard's log names it.

      - alert: MaskwrightClientsOverLimit
        expr: rate(maskwright_guard_over_limit_total[5m]) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Requests keep passing a limit of the guard ({{ $labels.reason }}).

      - alert: MaskwrightRedisDown
        expr: maskwright_guard_redis_fallback == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Redis does not answer, so each replica counts quotas alone.

      - alert: MaskwrightGuardMemoryFull
        expr: increase(maskwright_guard_evictions_total[10m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The guard forgets clients early, which resets their local quotas.

      - alert: MaskwrightDirectoryGrowth
        expr: maskwright_directory_growth_bytes >= 256 * 1024 * 1024
        labels: {severity: warning}
        annotations:
          summary: The cache in {{ $labels.directory }} is growing fast.

      - alert: MaskwrightDirectoryChurn
        expr: maskwright_directory_churn_files >= 1000
        labels: {severity: warning}
        annotations:
          summary: The cache in {{ $labels.directory }} is replacing its files fast.

      - alert: MaskwrightDirectoryUnreadable
        expr: maskwright_directory_readable == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The monitor cannot see all of {{ $labels.directory }}.

      - alert: MaskwrightDiskNearlyFull
        expr: maskwright_directory_disk_free_bytes / maskwright_directory_disk_bytes < 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Under 5% is free on the disk of {{ $labels.directory }}.

      - alert: MaskwrightCacheThrashing
        expr: >-
          rate(maskwright_cache_evictions_total[10m]) > 1
          and rate(maskwright_cache_misses_total[10m]) > rate(maskwright_cache_hits_total[10m])
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.cache }} cache evicts constantly and misses more than it hits.

      - alert: MaskwrightSlowCompiles
        expr: histogram_quantile(0.99, rate(maskwright_compile_seconds_bucket[10m])) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: One compile in a hundred takes over a second.
