--
-- The check that a dump is restored under the epoch of its IDs
--

-- A dump sets this sequence to its own epoch, which fails under another.  The
-- error quotes the name, so the name explains it.  A table could give a better
-- message, but would join every publication FOR ALL TABLES, and break the
-- subscribers that lack it.  A sequence must allow at least two values.
DO $$
BEGIN
    EXECUTE pg_catalog.format(
        'CREATE SEQUENCE IF NOT EXISTS idgen_internal.idgen_epoch_ms_must_match_the_dump MINVALUE %s MAXVALUE %s',
        @EPOCH_MS@::bigint, @EPOCH_MS@::bigint + 1);
END
$$;
COMMENT ON SEQUENCE idgen_internal.idgen_epoch_ms_must_match_the_dump IS
    'the epoch of this database''s IDs, in Unix milliseconds';
