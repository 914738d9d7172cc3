# Prometheus alert rules.  Each range holds three samples of a one-minute scrape.
groups:
  - name: idgen generators
    rules:
      - alert: IdgenNoLease
        expr: idgen_ready == 0 and idgen_lease_remaining_seconds == 0
        for: 30s
        labels: {severity: page}
        annotations: {summary: "No worker ID is leased, so calls fail"}

      # A lease's length depends on its age, so watch for renewals that stop.  An
      # embedded lease is renewed this often only while it is short.
      - alert: IdgenLeaseRunningLow
        expr: |
          idgen_lease_remaining_seconds > 0 and increase(idgen_renewals_total[3m]) == 0
          unless (idgen_embedded == 1 and idgen_lease_remaining_seconds > 300)
        for: 1m
        labels: {severity: page}
        annotations: {summary: "The lease is not being renewed"}

      - alert: IdgenRegistryFailing
        expr: increase(idgen_registry_failures_total[3m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Requests to a registry keep failing"}

      - alert: IdgenClockSkew
        expr: abs(idgen_clock_skew_seconds) > 1
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "The clock is over 1 s from the registry's, which refuses it at 5 s"}

      - alert: IdgenClockLead
        expr: idgen_clock_lead_seconds > 0.1
        labels: {severity: warning}
        annotations: {summary: "The clock went back, and IDs run ahead of it"}

      - alert: IdgenClockBehind
        expr: idgen_ready == 0 and idgen_clock_behind_seconds > 0
        labels: {severity: page}
        annotations: {summary: "The clock is behind the last ID, so calls fail"}

  - name: idgen registries
    rules:
      - alert: IdgenLeaseCopied
        expr: idgen_registry_copy_age_seconds < 3600
        labels: {severity: page}
        annotations: {summary: "Two copies of one generator ran, and may have made the same IDs"}

      - alert: IdgenRegistryFillingUp
        expr: idgen_registry_worker_ids_in_use / idgen_registry_worker_ids > 0.75
        for: 20m
        labels: {severity: warning}
        annotations: {summary: "Over three quarters of the worker IDs are in use"}

      - alert: IdgenRegistryHoldingWorkerIds
        expr: idgen_registry_worker_ids_held > 0 and idgen_registry_worker_ids_in_use / idgen_registry_worker_ids > 0.75
        labels: {severity: warning}
        annotations: {summary: "After a failover, few worker IDs are free"}

      - alert: IdgenRegistryQuarantined
        expr: idgen_registry_quarantined == 1
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "The registry refuses new leases after a failover or a restore"}

      - alert: IdgenRegistryMayHaveFailedOver
        expr: idgen_registry_detects_failover == 0 and idgen_registry_uptime_seconds < 900 and idgen_registry_quarantined == 0
        labels: {severity: warning}
        annotations: {summary: "The registry restarted, and cannot tell whether it lost leases"}

  - name: idgen partitions
    rules:
      - alert: IdgenPartitionsRunningOut
        expr: idgen_partition_headroom_seconds < idgen_partition_ahead_seconds / 2
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "New IDs will soon have no partition"}

      - alert: IdgenPartitionMaintenanceFailing
        expr: idgen_partition_maintenance_failing == 1
        for: 2h
        labels: {severity: warning}
        annotations: {summary: "The job that keeps the partitions is failing"}

      - alert: IdgenRowsInDefaultPartition
        expr: idgen_partition_default_rows > 0
        for: 2h
        labels: {severity: warning}
        annotations: {summary: "Rows stay in the default partition"}

  - name: idgen schema
    rules:
      - alert: IdgenCheckFailing
        expr: idgen_check_errors > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "A change of the schema has left something that fails on IDs"}

  - name: idgen polling
    rules:
      - alert: IdgenHorizonOld
        expr: idgen_horizon_age_seconds > 300
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "Open transactions keep new rows from consumers and from readers that poll by ID"}

      - alert: IdgenConsumerLagging
        expr: idgen_consumer_lag_seconds > 300
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "Consumer {{ $labels.consumer }} of {{ $labels.source }} is over five minutes behind"}

      - alert: IdgenConsumersUnreadable
        expr: idgen_consumer_unreadable == 1
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "The lag of the consumers of {{ $labels.source }} is not known"}
