# Queries for postgres_exporter, connected to a database that has the extension.
idgen:
  query: |
    SELECT (state = 'ready')::int AS ready,
           (scope = 'server')::int AS embedded,
           extract(epoch FROM lease_remaining) AS lease_remaining_seconds,
           coalesce(extract(epoch FROM clock_skew), 0) AS clock_skew_seconds,
           extract(epoch FROM clock_behind) AS clock_behind_seconds,
           extract(epoch FROM clock_lead) AS clock_lead_seconds,
           ids_issued AS ids_issued_total,
           renewals AS renewals_total,
           registry_failures AS registry_failures_total
    FROM idgen_status
    WHERE state <> 'standby'
  metrics:
    - ready: {usage: GAUGE, description: Whether IDs can be made now.}
    - embedded: {usage: GAUGE, description: Whether the registry is the embedded one.}
    - lease_remaining_seconds: {usage: GAUGE, description: How long IDs can be made without a registry.}
    - clock_skew_seconds: {usage: GAUGE, description: This clock less the registry's.}
    - clock_behind_seconds: {usage: GAUGE, description: How far the clock is behind the last ID.}
    - clock_lead_seconds: {usage: GAUGE, description: How far new IDs run ahead of the clock.}
    - ids_issued_total: {usage: COUNTER, description: IDs handed out.}
    - renewals_total: {usage: COUNTER, description: Leases renewed.}
    - registry_failures_total: {usage: COUNTER, description: Requests to a registry that failed or were refused.}

# The check reads many catalogs, so its result is kept for five minutes.
idgen_check:
  query: |
    SELECT count(*) FILTER (WHERE severity = 'error') AS errors FROM idgen_check()
  cache_seconds: 300
  metrics:
    - errors: {usage: GAUGE, description: Errors that idgen_check() finds.}

idgen_horizon:
  query: |
    SELECT extract(epoch FROM idgen_horizon_age()) AS age_seconds WHERE NOT pg_is_in_recovery()
  metrics:
    - age_seconds: {usage: GAUGE, description: How far open transactions keep the horizon behind the clock.}

idgen_consumer:
  query: |
    SELECT source::text, coalesce(consumer, '') AS consumer, coalesce(extract(epoch FROM lag), 0) AS lag_seconds,
           (error IS NOT NULL)::int AS unreadable
    FROM idgen_consumers
    WHERE NOT pg_is_in_recovery()
  metrics:
    - source: {usage: LABEL, description: The table.}
    - consumer: {usage: LABEL, description: The consumer's name.}
    - lag_seconds: {usage: GAUGE, description: The age of the oldest row that the consumer has not read.}
    - unreadable: {usage: GAUGE, description: Whether the table's consumers could not be read.}

# Every table with a policy, and every other that is partitioned by a range of a
# column whose default is idgen_next().
idgen_partition:
  query: |
    SELECT parent::text, extract(epoch FROM headroom) AS headroom_seconds, extract(epoch FROM ahead) AS ahead_seconds,
           coalesce(default_rows, 0) AS default_rows, (last_error IS NOT NULL)::int AS maintenance_failing
    FROM idgen_partitioning
    UNION ALL
    SELECT t.partrelid::regclass::text,
           (SELECT coalesce(max(extract(epoch FROM least(upper(span), now() + interval '100 years') - now())), 0)
            FROM unnest((SELECT range_agg(tstzrange(from_time, to_time))
                         FROM idgen_partitions(t.partrelid) WHERE NOT is_default)) span
            WHERE span @> now()),
           6 * 86400, 0, 0
    FROM pg_partitioned_table t
    JOIN pg_class c ON c.oid = t.partrelid
    JOIN pg_attrdef d ON (d.adrelid, d.adnum) = (t.partrelid, t.partattrs[0])
    WHERE t.partstrat = 'r' AND t.partnatts = 1 AND NOT c.relispartition
      AND pg_get_expr(d.adbin, d.adrelid) = 'idgen_next()'
      AND t.partrelid NOT IN (SELECT parent FROM idgen_partitioning)
  metrics:
    - parent: {usage: LABEL, description: The partitioned table.}
    - headroom_seconds: {usage: GAUGE, description: How long until a new ID has no partition.}
    - ahead_seconds: {usage: GAUGE, description: How far ahead partitions should exist.}
    - default_rows: {usage: GAUGE, description: Rows in the default partition.}
    - maintenance_failing: {usage: GAUGE, description: Whether the last run of the job failed.}
