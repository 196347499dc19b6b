# Prometheus alert rules for the metrics of `ratemap serve` and `ratemap stats --prometheus`.
groups:
  - name: ratemap
    rules:
      - alert: RatemapEvictingLiveKeys
        expr: rate(ratemap_evicted_total[5m]) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.policy }} is evicting live keys"
          description: The table is full, so evicted keys lose their counts. Raise `keys` and run `ratemap apply`.

      - alert: RatemapTableFull
        expr: rate(ratemap_table_full_total[5m]) > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.policy }} has no free slots for new keys"
          description: New keys are denied or not limited, depending on `when_full`. Raise `keys` and run `ratemap apply`.

      - alert: RatemapNearCapacity
        expr: ratemap_live_keys / ratemap_capacity_keys > 0.8
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.policy }} uses {{ $value | humanizePercentage }} of its `keys`"
          description: Above 100%, limits may no longer be exact. Raise `keys` and run `ratemap apply`.

      - alert: RatemapRecordsNearCapacity
        expr: ratemap_records / ratemap_max_records > 0.8
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "The record table is {{ $value | humanizePercentage }} full"
          description: When it is full, new overrides, credits and bans are refused. Raise `max_records` and run `ratemap apply`.

      - alert: RatemapEvictingBans
        expr: rate(ratemap_evicted_bans_total[5m]) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Automatic bans are ending early for lack of room
          description: Raise `max_auto_bans` and run `ratemap apply`, or ban the whole network.

      - alert: RatemapDenyingMuch
        expr: |
          rate(ratemap_denied_total[5m])
            / (rate(ratemap_allowed_total[5m]) + rate(ratemap_denied_total[5m])) > 0.25
          and rate(ratemap_denied_total[5m]) > 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.policy }} denies {{ $value | humanizePercentage }} of its checks"
          description: Run `ratemap top`. One denied key suggests abuse; many suggest that the limit is too low.

      - alert: RatemapRegionSplit
        expr: ratemap_region_split == 1
        labels:
          severity: critical
        annotations:
          summary: The region's file was removed while a server was using it
          description: New processes use a different region, so a client gets each limit twice. Run `ratemap apply`; servers then move to the new region.

      - alert: RatemapFailingOpen
        expr: rate(ratemap_http_failed_open_total[5m]) > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: A server admits requests without checking them
          description: The limiter is failing, for example because a policy is missing. See the server's error log.

      - alert: RatemapFailingClosed
        expr: rate(ratemap_http_failed_closed_total[5m]) > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: A server refuses requests because it cannot check them
          description: The limiter is failing, for example because a policy is missing. See the server's error log.

      - alert: RatemapNoDescriptorMatches
        expr: |
          rate(ratemap_http_unmatched_descriptors_total[5m]) > 0
          unless on (job, instance)
            rate(ratemap_descriptor_allowed_total[5m]) + rate(ratemap_descriptor_denied_total[5m]) > 0
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: No descriptor from Envoy matches a section, so nothing is limited
          description: Compare the domain and the entries in Envoy's configuration with the `[descriptor]` sections.

      - alert: RatemapResponsesMissing
        expr: rate(ratemap_route_response_fallbacks_total[5m]) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "The route {{ $labels.route }} cannot charge requests by their response"
          description: The server does not report responses, or they lack a valid cost header. See the server's error log.

      - alert: RatemapPermitsUnowned
        expr: rate(ratemap_unowned_total[5m]) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.policy }} cannot record who holds its permits"
          description: A killed worker's permits stay held until `hold` ends. Raise `max_owned_permits` and run `ratemap apply`.

      # Alerts for cluster policies.
      - alert: RatemapFallingBack
        expr: rate(ratemap_fallback_total[1m]) > 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.policy }} is deciding checks without Redis"
          description: "`on_unreachable` applies, so the cluster quota is not enforced. If Redis is up, its replies take longer than `timeout`."

      - alert: RatemapRecordsUnsynced
        expr: min_over_time(ratemap_unsynced_records[5m]) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Changes to overrides, credits or bans are not reaching Redis
          description: Other hosts do not enforce them yet. See the syncer's log for the cause.

      - alert: RatemapRedisUnreachable
        expr: ratemap_redis_up == 0 and ratemap_syncer_up == 1
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: Redis is unreachable from this host
          description: Cluster policies fall back once their leases are spent. See the syncer's log for the cause.

      - alert: RatemapNoSyncer
        expr: ratemap_syncer_up == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: The region has a cluster policy but no syncer
          description: This host cannot call Redis, so its checks fall back. Run `ratemap sync`.
