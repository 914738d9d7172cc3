-- What pg_dump keeps of the extension.  Both editions must list the same, so
-- that each can load the other's dumps.
SELECT pg_catalog.pg_extension_config_dump('idgen_internal.@EXTENSION@_epoch_ms_must_match_the_dump', '');
SELECT pg_catalog.pg_extension_config_dump('idgen_internal.idgen_reserved_worker_id', '');
