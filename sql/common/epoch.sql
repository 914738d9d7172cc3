--
-- The check that a dump is restored, and idgen updated, under the epoch of its IDs
--

-- A dump sets this sequence to its own epoch, which fails under another.  The
-- error quotes the name, so the name explains it.  A table could give a better
-- message, but would join every publication FOR ALL TABLES, and break the
-- subscribers that lack it.  A sequence must allow at least two values.
--
-- Each kind of ID has its own name for it, so a dump fails under the other kind too.
DO $$
DECLARE
    stored_epoch_ms bigint;
BEGIN
    EXECUTE pg_catalog.format(
        'CREATE SEQUENCE IF NOT EXISTS idgen_internal.@EXTENSION@_epoch_ms_must_match_the_dump MINVALUE %s MAXVALUE %s',
        @EPOCH_MS@::bigint, @EPOCH_MS@::bigint + 1);

    -- An update from a build with another epoch would change what each stored ID means.
    SELECT seqmin INTO STRICT stored_epoch_ms FROM pg_catalog.pg_sequence
    WHERE seqrelid = 'idgen_internal.@EXTENSION@_epoch_ms_must_match_the_dump'::pg_catalog.regclass;
    IF stored_epoch_ms <> @EPOCH_MS@ THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'cannot update idgen to a build that has another epoch',
            DETAIL = pg_catalog.format('The database''s epoch is %s, and the build''s is @EPOCH_MS@.', stored_epoch_ms),
            HINT = pg_catalog.format('Build idgen with EPOCH_MS=%s.', stored_epoch_ms);
    END IF;
END
$$;
COMMENT ON SEQUENCE idgen_internal.@EXTENSION@_epoch_ms_must_match_the_dump IS
    'the epoch of this database''s IDs, in Unix milliseconds';
