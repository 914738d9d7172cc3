# For "promtool test rules", at Prometheus's default scrape of one minute.  Each
# instance has one fault; those whose names start with "well" have none.
rule_files: [../../../docs/monitoring/alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'idgen_ready{instance="well"}', values: 1x130}
      - {series: 'idgen_embedded{instance="well"}', values: 0x130}
      - {series: 'idgen_lease_remaining_seconds{instance="well"}', values: 10 200 440 680 900x126}
      - {series: 'idgen_renewals_total{instance="well"}', values: 0+20x130}
      - {series: 'idgen_registry_failures_total{instance="well"}', values: 0x9 5x120}
      - {series: 'idgen_clock_skew_seconds{instance="well"}', values: 0.2x130}
      - {series: 'idgen_clock_behind_seconds{instance="well"}', values: 0.001x130}
      - {series: 'idgen_clock_lead_seconds{instance="well"}', values: 0.001x130}
      - {series: 'idgen_registry_worker_ids{instance="well"}', values: 32x130}
      - {series: 'idgen_registry_worker_ids_in_use{instance="well"}', values: 16x130}
      - {series: 'idgen_registry_worker_ids_held{instance="well"}', values: 8x130}
      - {series: 'idgen_registry_quarantined{instance="well"}', values: 1 0x129}
      - {series: 'idgen_registry_detects_failover{instance="well"}', values: 1x130}
      - {series: 'idgen_registry_uptime_seconds{instance="well"}', values: 0+60x130}
      - {series: 'idgen_registry_copy_age_seconds{instance="well"}', values: 86400+60x130}
      - {series: 'idgen_partition_headroom_seconds{instance="well"}', values: 20000x130}
      - {series: 'idgen_partition_ahead_seconds{instance="well"}', values: 21600x130}
      - {series: 'idgen_partition_maintenance_failing{instance="well"}', values: 1x59 0x70}
      - {series: 'idgen_partition_default_rows{instance="well"}', values: 9x59 0x70}

      # A new embedded lease is renewed after 30 s, 1, 2, 4, 8 minutes and so on.
      - {series: 'idgen_embedded{instance="well_embedded"}', values: 1x130}
      - {series: 'idgen_renewals_total{instance="well_embedded"}', values: 0 2 3x1 4x3 5x7 6x15 7x31 8x66}
      - series: 'idgen_lease_remaining_seconds{instance="well_embedded"}'
        values: 120 240 480 420 960-60x3 1920-60x7 3840-60x15 7680-60x31 15360-60x66

      - {series: 'idgen_ready{instance="unleased"}', values: 0x130}
      - {series: 'idgen_lease_remaining_seconds{instance="unleased"}', values: 0x130}
      - {series: 'idgen_renewals_total{instance="unleased"}', values: 7x130}
      - {series: 'idgen_lease_remaining_seconds{instance="cut_off"}', values: 900x120 840-60x9}
      - {series: 'idgen_renewals_total{instance="cut_off"}', values: 0+20x120 2400x9}
      - {series: 'idgen_embedded{instance="stalled"}', values: 1x130}
      - {series: 'idgen_lease_remaining_seconds{instance="stalled"}', values: 7700-60x128}
      - {series: 'idgen_renewals_total{instance="stalled"}', values: 7x130}
      - {series: 'idgen_registry_failures_total{instance="locked_out"}', values: 0+10x130}
      - {series: 'idgen_clock_skew_seconds{instance="skewed"}', values: -2x130}
      - {series: 'idgen_clock_lead_seconds{instance="leading"}', values: 0x123 3000-60x6}
      - {series: 'idgen_ready{instance="behind"}', values: 0x130}
      - {series: 'idgen_clock_behind_seconds{instance="behind"}', values: 9000-60x130}
      - {series: 'idgen_registry_copy_age_seconds{instance="copied"}', values: 86400x99 0+60x30}
      - {series: 'idgen_registry_worker_ids{instance="crowded"}', values: 32x130}
      - {series: 'idgen_registry_worker_ids_in_use{instance="crowded"}', values: 25x130}
      - {series: 'idgen_registry_worker_ids{instance="holding"}', values: 32x130}
      - {series: 'idgen_registry_worker_ids_in_use{instance="holding"}', values: 14x119 28x10}
      - {series: 'idgen_registry_worker_ids_held{instance="holding"}', values: 0x119 14x10}
      - {series: 'idgen_registry_quarantined{instance="restored"}', values: 0x119 1x10}
      - {series: 'idgen_registry_detects_failover{instance="managed"}', values: 0x130}
      - {series: 'idgen_registry_quarantined{instance="managed"}', values: 0x130}
      - {series: 'idgen_registry_uptime_seconds{instance="managed"}', values: 86400+60x119 0+60x10}
      - {series: 'idgen_partition_headroom_seconds{instance="neglected"}', values: 86400x130}
      - {series: 'idgen_partition_ahead_seconds{instance="neglected"}', values: 518400x130}
      - {series: 'idgen_partition_maintenance_failing{instance="failing"}', values: 1x130}
      - {series: 'idgen_partition_default_rows{instance="misplaced"}', values: 9x130}
      - {series: 'idgen_check_errors{instance="well"}', values: 3x9 0x120}
      - {series: 'idgen_check_errors{instance="narrowed"}', values: 0x59 1x70}
      - {series: 'idgen_horizon_age_seconds{instance="stuck"}', values: 0+60x130}
      - {series: 'idgen_horizon_age_seconds{instance="well"}', values: 120x130}
      - {series: 'idgen_consumer_lag_seconds{instance="stopped"}', values: 0+60x130}
      - {series: 'idgen_consumer_lag_seconds{instance="well"}', values: 0x60 400 0x68}
      - {series: 'idgen_consumer_unreadable{instance="given_away"}', values: 1x130}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 125m
        exp_samples:
          - {labels: '{alertname="IdgenNoLease", instance="unleased"}', value: 1}
          - {labels: '{alertname="IdgenLeaseRunningLow", instance="cut_off"}', value: 1}
          - {labels: '{alertname="IdgenLeaseRunningLow", instance="stalled"}', value: 1}
          - {labels: '{alertname="IdgenRegistryFailing", instance="locked_out"}', value: 1}
          - {labels: '{alertname="IdgenClockSkew", instance="skewed"}', value: 1}
          - {labels: '{alertname="IdgenClockLead", instance="leading"}', value: 1}
          - {labels: '{alertname="IdgenClockBehind", instance="behind"}', value: 1}
          - {labels: '{alertname="IdgenLeaseCopied", instance="copied"}', value: 1}
          - {labels: '{alertname="IdgenRegistryFillingUp", instance="crowded"}', value: 1}
          - {labels: '{alertname="IdgenRegistryHoldingWorkerIds", instance="holding"}', value: 1}
          - {labels: '{alertname="IdgenRegistryQuarantined", instance="restored"}', value: 1}
          - {labels: '{alertname="IdgenRegistryMayHaveFailedOver", instance="managed"}', value: 1}
          - {labels: '{alertname="IdgenPartitionsRunningOut", instance="neglected"}', value: 1}
          - {labels: '{alertname="IdgenPartitionMaintenanceFailing", instance="failing"}', value: 1}
          - {labels: '{alertname="IdgenRowsInDefaultPartition", instance="misplaced"}', value: 1}
          - {labels: '{alertname="IdgenCheckFailing", instance="narrowed"}', value: 1}
          - {labels: '{alertname="IdgenHorizonOld", instance="stuck"}', value: 1}
          - {labels: '{alertname="IdgenConsumerLagging", instance="stopped"}', value: 1}
          - {labels: '{alertname="IdgenConsumersUnreadable", instance="given_away"}', value: 1}
      - expr: count_over_time(ALERTS{alertstate="firing", instance=~"well.*"}[130m])
        eval_time: 130m
        exp_samples: []

  # Scrapes fall between evaluations, so a range of a minute holds one sample.
  - interval: 20s
    input_series:
      - {series: 'idgen_lease_remaining_seconds{instance="cut_off"}', values: _ 900 _ _ 840 _ _ 780 _ _ 720 _ _ 660}
      - {series: 'idgen_renewals_total{instance="cut_off"}', values: _ 7 _ _ 7 _ _ 7 _ _ 7 _ _ 7}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples: [{labels: '{alertname="IdgenLeaseRunningLow"}', value: 1}]
