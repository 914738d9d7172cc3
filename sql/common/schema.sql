--
-- The schema for what users need not see
--
-- The schema of the public objects may belong to another role, which can put its own
-- objects there, or rename it.  So it is never on the search_path, and no name that is
-- looked up at run time is in it.  A RETURN body may name it, since that binds by OID.
--

SET LOCAL search_path = pg_catalog, pg_temp;

\ir one_kind.sql

-- Schema files written by Rails create every schema before any extension, and
-- an extension cannot adopt one.  So replace an empty schema of ours.
DO $$
DECLARE
    empty_schema pg_catalog.name;
BEGIN
    FOR empty_schema IN
        SELECT n.nspname FROM pg_catalog.pg_namespace n
        WHERE n.nspname IN ('idgen_internal', 'idgen_portable')
          AND NOT EXISTS (SELECT FROM pg_catalog.pg_depend d WHERE (d.classid, d.objid) = (n.tableoid, n.oid))
          AND NOT EXISTS (SELECT FROM pg_catalog.pg_depend d
                          WHERE (d.refclassid, d.refobjid, d.deptype) = (n.tableoid, n.oid, 'n'))
    LOOP
        EXECUTE 'DROP SCHEMA '::text || pg_catalog.quote_ident(empty_schema::text);
    END LOOP;
END
$$;

CREATE SCHEMA IF NOT EXISTS idgen_internal;
COMMENT ON SCHEMA idgen_internal IS 'internal routines and tables of idgen';
