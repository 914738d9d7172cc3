--
-- Checking the table and the column that a user names, and refusing work on them
--

CREATE OR REPLACE PROCEDURE idgen_internal.check_not_null(routine text, nulls int)
LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF nulls > 0 THEN
        RAISE null_value_not_allowed USING
            MESSAGE = format('the arguments of %s must not be null', routine);
    END IF;
END
$$;
COMMENT ON PROCEDURE idgen_internal.check_not_null IS 'refuses a call that has any null arguments';

CREATE OR REPLACE FUNCTION idgen_internal.check_table(rel regclass)
RETURNS void
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_class c WHERE c.oid = rel AND c.relkind IN ('r', 'p')) THEN
        RAISE wrong_object_type USING
            MESSAGE = format('%s is not a table', rel),
            HINT = 'Name the ordinary or partitioned table that stores the key.';
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.check_table IS 'refuses a relation that is no table';

CREATE OR REPLACE PROCEDURE idgen_internal.migration_check_arguments(
    key_table regclass,
    key_column name)
LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    -- A domain has the output function of its base type.
    integer_outputs CONSTANT regproc[] := '{int2out, int4out, int8out}'::regproc[];
    key_type pg_type;
BEGIN
    IF key_table IS NULL OR key_column IS NULL THEN
        RAISE null_value_not_allowed USING MESSAGE = 'table and column must not be null';
    END IF;
    PERFORM idgen_internal.check_table(key_table);

    SELECT t.* INTO key_type
    FROM pg_attribute a
    JOIN pg_type t ON t.oid = a.atttypid
    WHERE a.attrelid = key_table
      AND a.attname = key_column
      AND a.attnum > 0;
    IF NOT FOUND THEN
        RAISE undefined_column USING
            MESSAGE = format('column "%s" of table %s does not exist', key_column, key_table),
            HINT = 'Give the name as it is stored, with no double quotes.';
    END IF;
    IF key_type.typoutput <> ALL (integer_outputs) THEN
        RAISE datatype_mismatch USING
            MESSAGE = format('column %s.%I is not an integer column', key_table, key_column),
            DETAIL = format('Its type is %s.', key_type.oid::regtype),
            HINT = 'Change its type to bigint, or add a new column with DEFAULT idgen_next().';
    END IF;
END
$$;
COMMENT ON PROCEDURE idgen_internal.migration_check_arguments IS
    'checks that a table has an integer column of this name';

CREATE OR REPLACE FUNCTION idgen_internal.id_column(rel regclass, wanted name) RETURNS name
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    candidates CONSTANT name[] := idgen_internal.id_columns(rel);
BEGIN
    IF wanted IS NOT NULL THEN
        CALL idgen_internal.migration_check_arguments(rel, wanted);
        RETURN wanted;
    END IF;

    IF cardinality(candidates) = 0 THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('table %s has no column with DEFAULT idgen_next()', rel),
            HINT = 'Call idgen_migrate() first, or pass key_column if the IDs are made elsewhere.';
    ELSIF cardinality(candidates) > 1 THEN
        RAISE ambiguous_column USING
            MESSAGE = format('table %s has several columns with DEFAULT idgen_next()', rel),
            HINT = format('Pass one of %s as key_column.', array_to_string(candidates, ', '));
    END IF;
    RETURN candidates[1];
END
$$;
COMMENT ON FUNCTION idgen_internal.id_column IS 'the column to partition a table by';

CREATE OR REPLACE FUNCTION idgen_internal.refuse(message text, blockers text[], hints text[])
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    causes CONSTANT text[] := ARRAY(
        SELECT DISTINCT blocker COLLATE "C" AS cause
        FROM unnest(blockers) blocker
        ORDER BY cause);
    cures CONSTANT text[] := ARRAY(
        SELECT DISTINCT string_to_table(hint, E'\n') COLLATE "C" AS cure
        FROM unnest(hints) hint
        ORDER BY cure);
BEGIN
    RAISE object_not_in_prerequisite_state USING
        MESSAGE = message,
        DETAIL = array_to_string(causes, E'\n'),
        HINT = array_to_string(cures, E'\n');
END
$$;
COMMENT ON FUNCTION idgen_internal.refuse IS
    'raises one error for all of these causes, unless they are null';

CREATE OR REPLACE FUNCTION idgen_internal.check_integer_column(rel regclass, column_name name)
RETURNS void
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    type CONSTANT regtype :=
        (SELECT a.atttypid FROM pg_attribute a WHERE (a.attrelid, a.attname) = (rel, column_name));
BEGIN
    IF idgen_internal.integer_size(type) IS NULL THEN
        RAISE datatype_mismatch USING
            MESSAGE = format('column %s.%I is not an integer column', rel, column_name),
            DETAIL = format('Its type is %s.', type),
            HINT = 'Only smallint and integer columns, and arrays of them, can be widened.';
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.check_integer_column IS
    'refuses a column that holds neither integers nor arrays of them';
