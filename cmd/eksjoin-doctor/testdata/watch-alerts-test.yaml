rule_files: [../../../deploy/watch-alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a healthy watcher of a healthy cluster
    interval: 1m
    input_series:
      - {series: 'eksjoin_watch_last_good_poll_timestamp_seconds{cluster="prod"}', values: 0+60x30}
      - {series: 'eksjoin_watch_trouble{cluster="prod",part="disk"}', values: 0x30}
    alert_rule_test:
      - {eval_time: 30m, alertname: EKSNodesFailToJoin}
      - {eval_time: 30m, alertname: EKSJoinWatcherBlind}
      - {eval_time: 30m, alertname: EKSJoinWatcherLosesEvidence}
      - {eval_time: 30m, alertname: EKSJoinWatcherAbsent}

  - name: a fault, and its recovery
    interval: 1m
    input_series:
      - {series: 'eksjoin_watch_faults{cluster="prod",group="app",rule="disk-full",pod="a"}', values: _ _ 1 1 1 stale}
    alert_rule_test:
      - {eval_time: 1m, alertname: EKSNodesFailToJoin}
      - eval_time: 2m
        alertname: EKSNodesFailToJoin
        exp_alerts:
          - exp_labels: {severity: critical, cluster: prod, group: app, rule: disk-full}
            exp_annotations:
              summary: "Nodes of prod/app fail to join: disk-full."
              description: The watcher's log names the bundle. Give it to "eksjoin-doctor analyze".
      - {eval_time: 6m, alertname: EKSNodesFailToJoin}

  - name: a watcher that has never seen, beside one that missed three minutes
    interval: 1m
    input_series:
      - {series: 'eksjoin_watch_last_good_poll_timestamp_seconds{cluster="prod"}', values: 0x30}
      - {series: 'eksjoin_watch_last_good_poll_timestamp_seconds{cluster="dev"}', values: 0+60x9 540 540 540 780+60x9}
    alert_rule_test:
      - {eval_time: 9m, alertname: EKSJoinWatcherBlind}
      - eval_time: 12m
        alertname: EKSJoinWatcherBlind
        exp_alerts:
          - exp_labels: {severity: critical, cluster: prod}
            exp_annotations: {summary: "The watcher of prod cannot read the cluster, so it would miss a failing node."}

  - name: a full disk, beside a moment of throttling
    interval: 1m
    input_series:
      - {series: 'eksjoin_watch_trouble{cluster="prod",part="disk"}', values: 0 1x9}
      - {series: 'eksjoin_watch_trouble{cluster="prod",part="diagnosis"}', values: 0 0 0 0 1 1 0}
    alert_rule_test:
      - eval_time: 5m
        alertname: EKSJoinWatcherLosesEvidence
        exp_alerts:
          - exp_labels: {severity: warning, cluster: prod, part: disk}
            exp_annotations: {summary: "The watcher of prod cannot save evidence. The part that fails: disk."}

  - name: one of two watchers dies
    interval: 1m
    input_series:
      - {series: 'eksjoin_watch_last_good_poll_timestamp_seconds{cluster="prod"}', values: 0+60x5 stale}
      - {series: 'eksjoin_watch_last_good_poll_timestamp_seconds{cluster="dev"}', values: 0+60x30}
    alert_rule_test:
      - {eval_time: 8m, alertname: EKSJoinWatcherAbsent}
      - eval_time: 15m
        alertname: EKSJoinWatcherAbsent
        exp_alerts:
          - exp_labels: {severity: critical, cluster: prod}
            exp_annotations: &absent {summary: "A watcher is not running, or Prometheus does not scrape it."}

  - name: no watcher was ever scraped
    interval: 1m
    alert_rule_test:
      - eval_time: 10m
        alertname: EKSJoinWatcherAbsent
        exp_alerts:
          - {exp_labels: {severity: critical}, exp_annotations: *absent}
