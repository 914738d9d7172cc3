# Prometheus alert rules, for servers and for idgend alike.
groups:
  - name: idgen
    rules:
      - alert: IdgenNoLease
        expr: idgen_ready == 0 and idgen_lease_remaining_seconds == 0
        for: 30s
        labels: {severity: page}
        annotations: {summary: "No worker ID is leased, so calls fail"}

      # A lease's length depends on its age, so watch for renewals that stop.
      - alert: IdgenLeaseRunningLow
        expr: idgen_lease_remaining_seconds > 0 and increase(idgen_renewals_total[1m]) == 0
        for: 1m
        labels: {severity: page}
        annotations: {summary: "The lease is not being renewed"}

      - alert: IdgenClockSkew
        expr: abs(idgen_clock_skew_seconds) > 1
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "The clock is over 1 s from the registry's, which refuses it at 5 s"}

      - alert: IdgenClockBehind
        expr: idgen_ready == 0 and idgen_clock_behind_seconds > 0
        labels: {severity: page}
        annotations: {summary: "The clock is behind the last ID, so calls fail"}

      - alert: IdgenRegistryFillingUp
        expr: idgen_registry_worker_ids_in_use / idgen_registry_worker_ids > 0.75
        for: 20m
        labels: {severity: warning}
        annotations: {summary: "Over three quarters of the worker IDs are in use"}

      - alert: IdgenPartitionsRunningOut
        expr: idgen_partition_headroom_seconds < 3 * 86400
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "The last partition ends within three days"}
