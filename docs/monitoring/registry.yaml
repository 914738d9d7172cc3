# Queries for postgres_exporter, connected to the database of a registry.
idgen_registry:
  query: |
    SELECT worker_ids, in_use AS worker_ids_in_use, (quarantined_until IS NOT NULL)::int AS quarantined
    FROM idgen_registry.status
  metrics:
    - worker_ids: {usage: GAUGE, description: Worker IDs that this registry owns.}
    - worker_ids_in_use: {usage: GAUGE, description: Those that cannot be claimed now.}
    - quarantined: {usage: GAUGE, description: Whether it refuses claims.}
