# For "promtool test rules": each instance has one trouble, and "well" has none.
rule_files: [../../docs/monitoring/alerts.yml]
evaluation_interval: 15s
tests:
  - interval: 15s
    input_series:
      - {series: 'idgen_ready{instance="well"}', values: 1x120}
      - {series: 'idgen_lease_remaining_seconds{instance="well"}', values: 10+5x120}
      - {series: 'idgen_renewals_total{instance="well"}', values: 0+5x120}
      - {series: 'idgen_clock_skew_seconds{instance="well"}', values: 0.2x120}
      - {series: 'idgen_clock_behind_seconds{instance="well"}', values: 0.001x120}
      - {series: 'idgen_registry_worker_ids{instance="well"}', values: 32x120}
      - {series: 'idgen_registry_worker_ids_in_use{instance="well"}', values: 16x120}
      - {series: 'idgen_partition_headroom_seconds{instance="well"}', values: 1000000x120}
      - {series: 'idgen_ready{instance="unleased"}', values: 0x120}
      - {series: 'idgen_lease_remaining_seconds{instance="unleased"}', values: 0x120}
      - {series: 'idgen_renewals_total{instance="unleased"}', values: 7x120}
      - {series: 'idgen_lease_remaining_seconds{instance="cut_off"}', values: 3600-15x120}
      - {series: 'idgen_renewals_total{instance="cut_off"}', values: 7x120}
      - {series: 'idgen_clock_skew_seconds{instance="skewed"}', values: -2x120}
      - {series: 'idgen_ready{instance="behind"}', values: 0x120}
      - {series: 'idgen_clock_behind_seconds{instance="behind"}', values: 9000-15x120}
      - {series: 'idgen_registry_worker_ids{instance="crowded"}', values: 32x120}
      - {series: 'idgen_registry_worker_ids_in_use{instance="crowded"}', values: 25x120}
      - {series: 'idgen_partition_headroom_seconds{instance="neglected"}', values: 86400x120}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="IdgenNoLease", instance="unleased"}', value: 1}
          - {labels: '{alertname="IdgenLeaseRunningLow", instance="cut_off"}', value: 1}
          - {labels: '{alertname="IdgenClockSkew", instance="skewed"}', value: 1}
          - {labels: '{alertname="IdgenClockBehind", instance="behind"}', value: 1}
          - {labels: '{alertname="IdgenRegistryFillingUp", instance="crowded"}', value: 1}
          - {labels: '{alertname="IdgenPartitionsRunningOut", instance="neglected"}', value: 1}
