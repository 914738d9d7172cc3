--
-- Views.  Without LIMIT 1 the planner expects hundreds of rows of settings,
-- enough to set the JIT compiler going.
--

CREATE OR REPLACE VIEW idgen_registry.leases AS
SELECT w.worker_id,
       w.worker_id >> (17 - s.sequence_bits) AS datacenter,
       w.host,
       w.pid,
       idgen_registry.time_of(CASE WHEN s.embedded AND w.claimed_ms >= 0 THEN w.claimed_ms ELSE w.floor_ms END,
                              s.epoch_unix_ms) AS leased_at,
       idgen_registry.time_of(least(w.ceiling_ms, idgen_registry.last_ms()), s.epoch_unix_ms) AS expires_at,
       w.worker_id::oid IN (
           SELECT l.objid FROM pg_locks l JOIN pg_database d ON d.oid = l.database
           WHERE l.locktype = 'advisory' AND l.classid = idgen_registry.lock_space()::oid AND l.objsubid = 2
             AND l.granted AND d.datname = current_database()) AS connected,
       w.reserved
FROM idgen_registry.workers w, (TABLE idgen_registry.settings LIMIT 1) s
WHERE w.token_hash IS NOT NULL AND w.ceiling_ms >= idgen_registry.clock_ms(s.epoch_unix_ms);
COMMENT ON VIEW idgen_registry.leases IS 'the live leases';

CREATE OR REPLACE VIEW idgen_registry.status AS
SELECT idgen_registry.format_version() AS format_version,
       ARRAY(SELECT d FROM generate_series(0, 31) d WHERE (s.datacenter_mask >> d) & 1 = 1) AS datacenters,
       idgen_registry.time_of(0, s.epoch_unix_ms) AS epoch,
       s.sequence_bits,
       s.lease_ms * interval '1 ms' AS lease,
       s.grace_ms * interval '1 ms' AS grace,
       w.worker_ids,
       w.worker_ids - w.free AS in_use,
       w.free,
       s.auto_quarantine,
       CASE WHEN s.quarantine_until_ms >= now_ms
            THEN idgen_registry.time_of(s.quarantine_until_ms, s.epoch_unix_ms) END AS quarantined_until,
       w.held,
       idgen_registry.detects_failover(s.lineage) AS detects_failover,
       idgen_registry.time_of(copy.copy_detected_ms, s.epoch_unix_ms) AS copy_detected_at,
       copy.worker_id AS copy_worker_id
FROM (TABLE idgen_registry.settings LIMIT 1) s
CROSS JOIN idgen_registry.clock_ms(s.epoch_unix_ms) now_ms
CROSS JOIN LATERAL (SELECT count(*) AS worker_ids,
                           count(*) FILTER (WHERE idgen_registry.taken_until_ms(w, s.grace_ms) < now_ms) AS free,
                           count(*) FILTER (WHERE held_until_ms >= now_ms) AS held
                    FROM idgen_registry.workers w) w
LEFT JOIN (SELECT worker_id, copy_detected_ms FROM idgen_registry.workers WHERE copy_detected_ms IS NOT NULL
           ORDER BY copy_detected_ms DESC LIMIT 1) copy ON true;
COMMENT ON VIEW idgen_registry.status IS 'the settings, how full the registry is, any quarantine, and the latest copy detected';
