--
-- The check that a database gets one kind of ID
--

-- The sequence tells the kind of an installation that is no extension; see epoch.sql.
DO $$
BEGIN
    IF EXISTS (SELECT FROM pg_extension e WHERE e.extname = '@OTHER_EXTENSION@')
       OR to_regclass('idgen_internal.@OTHER_EXTENSION@_epoch_ms_must_match_the_dump') IS NOT NULL
    THEN
        RAISE duplicate_object USING
            MESSAGE = 'cannot install @EXTENSION@ in a database that has @OTHER_EXTENSION@',
            DETAIL = 'A database holds one kind of ID, because @EXTENSION@ would read the wrong '
                     'time from the IDs of @OTHER_EXTENSION@.',
            HINT = 'Use another database. If no stored ID came from @OTHER_EXTENSION@, you can '
                   'remove it first, with CALL idgen_uninstall().';
    END IF;
END
$$;
