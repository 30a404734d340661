rule_files: [../../deploy/alerts.yml]
evaluation_interval: 15s
tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="warmfront"}', values: 1x9 0x20 }
      - { series: 'warmfront_signal_blind{pool="a"}', values: 0 1 0x7 1x20 }
      - { series: 'warmfront_launch_failures_total{pool="a"}', values: 0 1x8 2+1x20 }
    promql_expr_test:
      - expr: count(ALERTS{alertstate="firing"})
        eval_time: 8m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - { labels: '{alertname="WarmfrontControllerDown"}', value: 1 }
          - { labels: '{alertname="WarmfrontSignalBlind"}', value: 1 }
          - { labels: '{alertname="WarmfrontLaunchesFailing"}', value: 1 }
  - interval: 15s
    input_series:
      - { series: 'up{job="warmfront"}', values: 1x200 }
      - { series: 'warmfront_short_instances{pool="a"}', values: 4x200 }
      - { series: 'warmfront_next_entry_timestamp_seconds{pool="a"}', values: 1800x200 }
    alert_rule_test:
      - { alertname: WarmfrontPoolShortBeforeCliff, eval_time: 10m, exp_alerts: [] }
      - alertname: WarmfrontPoolShortBeforeCliff
        eval_time: 20m
        exp_alerts:
          - exp_labels: { pool: a, severity: page }
            exp_annotations: { summary: "Pool a is 4 instances short, and a cliff is due within 15 minutes." }
