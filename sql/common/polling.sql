--
-- Polling by ID: what both editions share
--

COMMENT ON FUNCTION @extschema@.idgen_poll(anyelement, bigint, int, name) IS
    'the next rows of a table in the order of their IDs, but none above an ID that can still commit';
COMMENT ON PROCEDURE @extschema@.idgen_horizon(bigint) IS 'a bound up to which every ID has been committed or given up';
COMMENT ON FUNCTION @extschema@.idgen_horizon_holders() IS 'the transactions that hold the horizon back, the oldest first';

-- The search starts from the few tables that other servers fill, and so opens
-- and locks no partition.
CREATE OR REPLACE FUNCTION idgen_internal.other_writer(source regclass) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF idgen_internal.is_citus_relation(source) THEN
        RETURN format('Citus distributes %s.', source);
    END IF;
    IF NOT EXISTS (SELECT FROM pg_foreign_table) AND NOT EXISTS (SELECT FROM pg_subscription_rel) THEN
        RETURN NULL;
    END IF;

    RETURN (
        WITH RECURSIVE filled (relid, origin, reason) AS (
            SELECT ftrelid, ftrelid, '%s is a foreign table.' FROM pg_foreign_table
            UNION ALL
            SELECT srrelid, srrelid, 'A subscription writes to %s.' FROM pg_subscription_rel
            UNION ALL
            SELECT inhparent, origin, reason FROM filled JOIN pg_inherits ON inhrelid = relid)
        SELECT format(reason, origin::regclass) FROM filled
        WHERE relid = source OR origin IN (SELECT pg_partition_ancestors(source))
        LIMIT 1);
END
$$;
COMMENT ON FUNCTION idgen_internal.other_writer(regclass) IS 'says how a table gets rows from another server, or is null';

CREATE OR REPLACE FUNCTION idgen_internal.table_to_poll(row_type regtype) RETURNS regclass
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    source constant regclass := (SELECT c.oid FROM pg_type t JOIN pg_class c ON c.oid = t.typrelid
                                 WHERE t.oid = row_type AND c.relkind IN ('r', 'p', 'f'));
    other_writer constant text := idgen_internal.other_writer(source);
BEGIN
    IF source IS NULL THEN
        RAISE wrong_object_type USING
            MESSAGE = format('cannot poll %s, which is not a table', row_type),
            HINT = 'Give the table as a null of its type, as in NULL::outbox.';
    ELSIF other_writer IS NOT NULL THEN
        RAISE feature_not_supported USING
            MESSAGE = format('cannot poll %s, whose rows come from another server', source),
            DETAIL = other_writer,
            HINT = 'Poll on the server that makes the IDs and stores the rows.';
    END IF;
    RETURN source;
END
$$;
COMMENT ON FUNCTION idgen_internal.table_to_poll(regtype) IS 'the table of this row type, unless it cannot be polled';

-- A column with no default may hold IDs from older transactions, as a foreign key
-- does, so the caller must name it.  This is volatile so as to see the newest catalog.
CREATE OR REPLACE FUNCTION idgen_internal.key_to_poll(row_type regtype, requested name) RETURNS name
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    source constant regclass := idgen_internal.table_to_poll(row_type);
    candidates constant name[] := ARRAY(
        SELECT a.attname
        FROM pg_attribute a LEFT JOIN pg_attrdef d ON (d.adrelid, d.adnum) = (a.attrelid, a.attnum)
        WHERE a.attrelid = source AND a.attnum > 0 AND a.attidentity = ''
          AND (a.atttypid = 'bigint'::regtype OR (SELECT typbasetype FROM pg_type WHERE oid = a.atttypid) = 'bigint'::regtype)
          AND (a.attname = requested OR requested = '')
          AND CASE WHEN d.oid IS NULL THEN a.attname = requested
                   ELSE pg_get_expr(d.adbin, 0) ~ '^(\w+|"([^"]|"")+")[.]idgen_next[(][)]$' END);
BEGIN
    IF cardinality(candidates) = 1 THEN
        RETURN candidates[1];
    END IF;
    RAISE invalid_parameter_value USING
        MESSAGE = format('cannot find the column by which to poll %s', source),
        DETAIL = CASE WHEN requested <> '' THEN format('It has no bigint column "%s" whose default is idgen_next() or none.', requested)
                      WHEN candidates = '{}' THEN 'No bigint column has the default idgen_next().'
                      ELSE format('Several columns have the default idgen_next(): %s.', array_to_string(candidates, ', ')) END,
        HINT = 'Move a serial key over with idgen_migrate().  Or else, in key_column, name a column whose IDs are made by the transaction that inserts them.';
END
$$;
COMMENT ON FUNCTION idgen_internal.key_to_poll(regtype, name) IS
    'the column by which a table is polled; an empty request means the one whose default is idgen_next()';
