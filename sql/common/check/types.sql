--
-- The types of idgen_check()
--

DO $$
BEGIN
    IF to_regtype('idgen_internal.finding') IS NOT NULL THEN
        RETURN;
    END IF;

    CREATE TYPE idgen_internal.scope AS (
        schemas regnamespace[],
        tables regclass[],  -- those of the schemas, less the skipped ones
        added idgen_internal.table_column[],
        skipped idgen_internal.table_column[]); -- a skipped table stands for all its columns
    COMMENT ON TYPE idgen_internal.scope IS 'the part of a database that a call is about';

    -- These names are stored in the comments of accepted objects.
    CREATE TYPE idgen_internal.finding_kind AS ENUM (
        'narrow column',
        'narrow function',
        'narrow expression',
        'narrow client',
        'sequence function',
        'lost default',
        'other scheme',
        'misread key',
        'running out',
        'no maintenance',
        'not read');
    COMMENT ON TYPE idgen_internal.finding_kind IS 'what idgen_check looks for';

    CREATE TYPE idgen_internal.finding AS (
        kind idgen_internal.finding_kind,
        is_error boolean,
        classid oid,  -- the object, as in pg_depend
        objid oid,
        objsubid int,
        problem text,
        remedy text);
    COMMENT ON TYPE idgen_internal.finding IS 'one row of idgen_check';

    -- An identity is 'a' for ALWAYS or 'd' for BY DEFAULT, as in pg_attribute.
    CREATE TYPE idgen_internal.key_record AS (
        position int,         -- of the column in the primary key
        identity "char",
        sequence_schema name,
        sequence_name name,
        is_owned boolean,
        start bigint,
        increment bigint,
        cache bigint,
        max_value bigint,     -- unless it is the type's own
        grants jsonb,         -- on an identity's sequence: pairs of role and privilege
        last_value bigint,
        scheme text,          -- whose IDs the column held, if any
        highest bigint,       -- the last of those
        is_reverted boolean);
    COMMENT ON TYPE idgen_internal.key_record IS 'what a key was before it took idgen_next()';
END
$$;
