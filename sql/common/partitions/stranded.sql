--
-- Finding the rows that are stranded in the default partition
--

-- A null key counts as the lowest one.
CREATE OR REPLACE FUNCTION idgen_internal.id_spans(
    rel regclass,
    key_column name,
    ranges int8multirange[])
RETURNS int8multirange
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    null_keys CONSTANT int8range := int8range(NULL, -idgen_internal.highest_id());
    spans int8multirange := '{}'::int8multirange;
    ids int8range;
    low bigint;
    high bigint;
    has_null boolean;
BEGIN
    PERFORM idgen_internal.check_trusted(rel);
    FOR ids IN SELECT unnest(part) FROM unnest(ranges) part LOOP
        EXECUTE format('SELECT min(%1$I), max(%1$I) FROM %2$s WHERE %3$s',
                       key_column, rel, idgen_internal.range_condition(key_column, ids))
        INTO low, high;
        IF low IS NOT NULL THEN
            high := nullif(high, idgen_internal.highest_id());
            spans := spans + multirange(int8range(low, high, '[]'));
        END IF;
    END LOOP;

    IF EXISTS (
        SELECT
        FROM pg_attribute a
        WHERE (a.attrelid, a.attname) = (rel, key_column)
          AND NOT a.attnotnull)
    THEN
        EXECUTE format('SELECT EXISTS (SELECT 1 FROM %s WHERE %I IS NULL)', rel, key_column)
        INTO has_null;
        IF has_null THEN
            spans := spans + multirange(null_keys);
        END IF;
    END IF;
    RETURN spans;
END
$$;
COMMENT ON FUNCTION idgen_internal.id_spans IS
    'from the lowest to the highest ID that a table has, within each of these ranges';

-- Forced row security is lifted in a subtransaction, whose rollback releases the lock.
CREATE OR REPLACE FUNCTION idgen_internal.ids_in_default(parent regclass, ranges int8multirange[])
RETURNS int8multirange
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    source CONSTANT regclass := idgen_internal.partition_default(parent);
    query text := format('idgen_internal.id_spans(%L, %L, %L)',
                         source::oid, idgen_internal.partition_key(parent), ranges);
    spans int8multirange;
BEGIN
    IF NOT row_security_active(source) THEN
        RETURN idgen_internal.evaluate(query)::int8multirange;
    END IF;
    query := format('idgen_internal.without_row_security(%L, %L)', ARRAY[source::oid], query);
    spans := idgen_internal.with_locks(ARRAY[source], '{}', query)::int8multirange;
    RAISE SQLSTATE 'ID0R1';
EXCEPTION WHEN SQLSTATE 'ID0R1' THEN
    RETURN spans;
END
$$;
COMMENT ON FUNCTION idgen_internal.ids_in_default IS
    'id_spans of the default partition, for its owner';

CREATE OR REPLACE FUNCTION idgen_internal.describe_keys(ids int8range, expected int8range)
RETURNS text
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    last CONSTANT bigint := coalesce(upper(ids) - 1, idgen_internal.highest_id());
BEGIN
    IF lower_inf(ids) THEN
        RETURN 'null keys';
    ELSIF last < idgen_internal.serial_key_limit() THEN
        RETURN format('keys %s to %s, which are serial keys', lower(ids), last);
    END IF;
    RETURN format('keys %s to %s, which read as %s to %s and %s, like keys of another scheme',
                  lower(ids), last,
                  idgen_internal.time_of(lower(ids))::date, idgen_internal.time_of(last)::date,
                  CASE WHEN lower(ids) < lower(expected)
                       THEN 'were too old when first seen'
                       ELSE 'lie in the future' END);
END
$$;
COMMENT ON FUNCTION idgen_internal.describe_keys IS
    'says what is odd about some keys of the default partition';

-- These would stay with the old default partition: a view would read other rows, and a trigger
-- would miss new strays.  Dropping a policy could open its table, so no statement does.
CREATE OR REPLACE FUNCTION idgen_internal.keep_for_dependents(s idgen_internal.step)
RETURNS idgen_internal.step
LANGUAGE plpgsql STABLE PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    objects text;
    drops text[];
    has_policy boolean;
BEGIN
    SELECT string_agg(b.object, ', ' ORDER BY b.object),
           array_agg('DROP ' || b.object ORDER BY b.depth DESC, b.object),
           bool_or(starts_with(b.object, 'policy '))
    INTO objects, drops, has_policy
    FROM idgen_internal.bound_objects(s.partition) b;

    IF objects IS NULL THEN
        RETURN NULL;
    END IF;
    RETURN idgen_internal.keep(
        s, 'it holds stranded rows, and a new default partition would leave behind ' || objects,
        CASE WHEN has_policy THEN '-- Alter the policy, so that it no longer reads this partition.'
             ELSE idgen_internal.one_statement('{}', VARIADIC drops) END);
END
$$;
COMMENT ON FUNCTION idgen_internal.keep_for_dependents IS
    'the report that other objects are bound to the default partition, or null';

CREATE OR REPLACE FUNCTION idgen_internal.repair_obstacle(s idgen_internal.step)
RETURNS idgen_internal.step
LANGUAGE plpgsql STABLE PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    owner CONSTANT regrole := (SELECT c.relowner FROM pg_class c WHERE c.oid = s.parent);
    other regclass;
BEGIN
    IF EXISTS (SELECT FROM pg_class c WHERE c.oid = s.partition AND c.relkind <> 'r') THEN
        RETURN idgen_internal.keep(
            s, 'it holds stranded rows, and is a partitioned or a foreign table',
            '-- Give the table an ordinary default partition, and load the rows again.');
    END IF;

    SELECT b.partition
    INTO other
    FROM idgen_internal.partition_bounds(s.parent) b
    WHERE b.ids && s.ids
      AND (b.is_detaching OR idgen_internal.has_foreign_table(b.partition));
    IF FOUND THEN
        RETURN idgen_internal.keep(
            s, format('it holds stranded rows on both sides of partition %s, which is foreign '
                      'or being detached', other),
            '-- Detach that partition, or move the rows on one side of it to another table.');
    END IF;

    SELECT c.oid
    INTO other
    FROM idgen_internal.foreign_keys_to(s.parent) k
    JOIN pg_class c ON c.oid = k.conrelid
    WHERE NOT pg_has_role(c.relowner, owner, 'USAGE');
    IF FOUND THEN
        RETURN idgen_internal.keep(
            s, format('it holds stranded rows, and table %s, which belongs to another role, may '
                      'refer to them', other),
            format('ALTER TABLE %s OWNER TO %s', other, owner),
            idgen_internal.sqlstate_of('insufficient_privilege'));
    END IF;
    RETURN idgen_internal.keep_for_dependents(s);
END
$$;
COMMENT ON FUNCTION idgen_internal.repair_obstacle IS
    'the report of why a repair cannot be made, or null';
