-- The step to the current format follows, and brings the routines.

\ir from_format_1.sql

-- Format 1 leased for 30 s.  The worker runs this script as a replica would, to
-- keep event triggers out of it, and our own trigger would then drop the change.
ALTER TABLE idgen_registry.settings DISABLE TRIGGER ignore_replication;
UPDATE idgen_registry.settings SET lease_ms = 86400000 WHERE lease_ms = 30000;
ALTER TABLE idgen_registry.settings ENABLE REPLICA TRIGGER ignore_replication;
