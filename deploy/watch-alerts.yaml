# Prometheus rules for "eksjoin-doctor watch". See docs/watch.md.
groups:
  - name: eksjoin-doctor-watch
    rules:
      - alert: EKSNodesFailToJoin
        expr: max by (cluster, group, rule) (eksjoin_watch_faults) > 0
        labels: {severity: critical}
        annotations:
          summary: "Nodes of {{ $labels.cluster }}/{{ $labels.group }} fail to join: {{ $labels.rule }}."
          description: The watcher's log names the bundle. Give it to "eksjoin-doctor analyze".
      - alert: EKSJoinWatcherBlind
        expr: time() - max by (cluster) (eksjoin_watch_last_good_poll_timestamp_seconds) > 300
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The watcher of {{ $labels.cluster }} cannot read the cluster, so it would miss a failing node.
      - alert: EKSJoinWatcherLosesEvidence
        expr: max by (cluster, part) (eksjoin_watch_trouble{part=~"disk|diagnosis"}) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The watcher of {{ $labels.cluster }} cannot save evidence. The part that fails: {{ $labels.part }}."
      # The first half finds one of several watchers that has gone, and the second that there is none.
      - alert: EKSJoinWatcherAbsent
        expr: >
          (
            group by (cluster) (max_over_time(eksjoin_watch_last_good_poll_timestamp_seconds[6h]))
            unless group by (cluster) (eksjoin_watch_last_good_poll_timestamp_seconds)
          )
          or absent_over_time(eksjoin_watch_last_good_poll_timestamp_seconds[6h])
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A watcher is not running, or Prometheus does not scrape it.
