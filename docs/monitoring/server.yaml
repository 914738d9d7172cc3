# Queries for postgres_exporter, connected to a database that has the extension.
idgen:
  query: |
    SELECT (state = 'ready')::int AS ready,
           extract(epoch FROM lease_remaining) AS lease_remaining_seconds,
           coalesce(extract(epoch FROM clock_skew), 0) AS clock_skew_seconds,
           extract(epoch FROM clock_behind) AS clock_behind_seconds,
           ids_issued AS ids_issued_total,
           renewals AS renewals_total,
           registry_failures AS registry_failures_total
    FROM idgen_status
    WHERE state <> 'standby'
  metrics:
    - ready: {usage: GAUGE, description: Whether IDs can be made now.}
    - lease_remaining_seconds: {usage: GAUGE, description: How long IDs can be made without a registry.}
    - clock_skew_seconds: {usage: GAUGE, description: This clock less the registry's.}
    - clock_behind_seconds: {usage: GAUGE, description: How far the clock is behind the last ID.}
    - ids_issued_total: {usage: COUNTER, description: IDs handed out.}
    - renewals_total: {usage: COUNTER, description: Leases renewed.}
    - registry_failures_total: {usage: COUNTER, description: Calls to a registry that failed or were refused.}

# Every table that is partitioned by a range of a column whose default is idgen_next().
idgen_partition:
  query: |
    SELECT t.partrelid::regclass::text AS parent,
           (SELECT date_part('epoch', least(coalesce(max(to_time), now()), now() + interval '100 years') - now())
            FROM idgen_partitions(t.partrelid)) AS headroom_seconds
    FROM pg_partitioned_table t
    JOIN pg_class c ON c.oid = t.partrelid
    JOIN pg_attrdef d ON (d.adrelid, d.adnum) = (t.partrelid, t.partattrs[0])
    WHERE t.partstrat = 'r' AND t.partnatts = 1 AND NOT c.relispartition
      AND pg_get_expr(d.adbin, d.adrelid) = 'idgen_next()'
  metrics:
    - parent: {usage: LABEL, description: The partitioned table.}
    - headroom_seconds: {usage: GAUGE, description: How long until a new ID has no partition.}
