-- The extension that the background worker creates as its embedded registry.

DO $$
BEGIN
    IF to_regnamespace('idgen_registry') IS NOT NULL THEN
        RAISE duplicate_schema USING
            MESSAGE = format('database "%s" already has a schema idgen_registry', current_database()),
            DETAIL = 'The embedded registry needs that name.',
            HINT = 'If it is a shared registry, list it in "idgen.registry". Otherwise rename the schema, or name another database in "idgen.database".';
    END IF;
END
$$;

\ir tables.sql
\ir routines.sql
\ir embedded.sql
\ir privileges.sql
