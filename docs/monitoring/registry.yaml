# Queries for postgres_exporter, connected to the database of a shared registry.
idgen_registry:
  query: |
    SELECT worker_ids,
           in_use AS worker_ids_in_use,
           held AS worker_ids_held,
           (quarantined_until IS NOT NULL)::int AS quarantined,
           detects_failover::int AS detects_failover,
           extract(epoch FROM now() - pg_postmaster_start_time()) AS uptime_seconds,
           coalesce(date_part('epoch', now() - copy_detected_at), 'infinity') AS copy_age_seconds
    FROM idgen_registry.status
  metrics:
    - worker_ids: {usage: GAUGE, description: Worker IDs that this registry owns.}
    - worker_ids_in_use: {usage: GAUGE, description: Those that cannot be claimed now.}
    - worker_ids_held: {usage: GAUGE, description: Those that are held back after a failover.}
    - quarantined: {usage: GAUGE, description: Whether it refuses new leases.}
    - detects_failover: {usage: GAUGE, description: Whether it would notice a failover.}
    - uptime_seconds: {usage: GAUGE, description: How long its server has been running.}
    - copy_age_seconds: {usage: GAUGE, description: How long ago it last saw two copies of one generator.}
