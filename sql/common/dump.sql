-- What pg_dump keeps of the extension in both editions.  Each must have every
-- sequence that the other lists, so that it can load the other's dumps.
SELECT pg_catalog.pg_extension_config_dump('idgen_internal.@EXTENSION@_epoch_ms_must_match_the_dump', '');
SELECT pg_catalog.pg_extension_config_dump('idgen_internal.idgen_reserved_worker_id', '');
