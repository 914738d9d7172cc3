--
-- The parts of a call's report.  On a whole application too, each thing is said once.
--

CREATE OR REPLACE FUNCTION idgen_internal.counted(number bigint, noun text)
RETURNS text
LANGUAGE sql STABLE STRICT PARALLEL SAFE
RETURN format('%s %s%s', number, noun, CASE WHEN number <> 1 THEN 's' END);
COMMENT ON FUNCTION idgen_internal.counted IS 'a number with its noun: 1 table, 2 tables';

CREATE OR REPLACE FUNCTION idgen_internal.columns_by_table(columns idgen_internal.table_column[])
RETURNS text
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH lines (line) AS (
        SELECT format('%s (%s)', c.rel, string_agg(quote_ident(c.name), ', ' ORDER BY a.attnum))
        FROM unnest(columns) c
        JOIN pg_attribute a ON (a.attrelid, a.attname) = (c.rel, c.name)
        GROUP BY c.rel
    )
    SELECT string_agg(l.line, E'\n' ORDER BY l.line COLLATE "C")
    FROM lines l
$$;
COMMENT ON FUNCTION idgen_internal.columns_by_table IS 'some columns, with a line for each table';

CREATE OR REPLACE FUNCTION idgen_internal.space_for(widened idgen_internal.table_column[])
RETURNS numeric
LANGUAGE plpgsql VOLATILE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    -- The copies have a column and an index more, and are built beside the tables.
    space_factor CONSTANT numeric := 1.5;
BEGIN
    RETURN (SELECT coalesce(round(space_factor * sum(pg_total_relation_size(rel))), 0)
            FROM unnest(idgen_internal.tables_of(widened)) rel);
END
$$;
COMMENT ON FUNCTION idgen_internal.space_for IS 'the bytes that it takes to widen some columns';

CREATE OR REPLACE FUNCTION idgen_internal.report_space(jobs idgen_internal.migration[])
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    at_once numeric;
    in_all numeric;
BEGIN
    SELECT max(bytes), sum(bytes)
    INTO at_once, in_all
    FROM unnest(jobs) job
    CROSS JOIN idgen_internal.space_for(job.widened) bytes;

    IF in_all > 0 THEN
        RAISE NOTICE 'this needs about % of free disk space, and writes % to the write-ahead log',
                     pg_size_pretty(at_once), pg_size_pretty(in_all);
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.report_space IS 'says what it takes to run some jobs in turn';

CREATE OR REPLACE FUNCTION idgen_internal.error_details(errors idgen_internal.finding[])
RETURNS text
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT string_agg(line, E'\n' ORDER BY line COLLATE "C")
    FROM idgen_internal.finding_warnings(errors) line
$$;
COMMENT ON FUNCTION idgen_internal.error_details IS 'some findings as the detail of a message';

CREATE OR REPLACE FUNCTION idgen_internal.report_warnings(findings idgen_internal.finding[])
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    line text;
BEGIN
    FOR line IN
        SELECT idgen_internal.finding_warnings(
            ARRAY(SELECT f FROM unnest(findings) f WHERE NOT f.is_error))
        ORDER BY 1
    LOOP
        RAISE WARNING '%', line;
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.report_warnings IS 'prints the warnings among some findings';

CREATE OR REPLACE FUNCTION idgen_internal.report_other_schemas(scope idgen_internal.scope)
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    others CONSTANT text[] := ARRAY(
        SELECT DISTINCT t.relnamespace::regnamespace::text
        FROM idgen_internal.user_tables() t
        WHERE t.relnamespace <> ALL (scope.schemas));
BEGIN
    IF cardinality(others) > 0 AND cardinality(scope.schemas) = 0 THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('role %I owns no table', current_user),
            HINT = 'Make the call as the tables'' owner.';
    ELSIF cardinality(others) > 0 THEN
        RAISE NOTICE 'these schemas were not searched for keys and references: %',
                     idgen_internal.listing(others);
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.report_other_schemas IS
    'names the schemas with tables that a scope leaves out, and refuses one that leaves out all';
