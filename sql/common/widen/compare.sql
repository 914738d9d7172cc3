--
-- Comparing a copy with its table
--
-- One snapshot shows both, so this takes no lock.  It goes by ranges of pages, each under its own
-- snapshot, since from then on only the mirror and short replays write to the copy.  Whatever
-- else could set the two apart changes the mark, and then the comparison starts again.
--

-- A stored value is compared byte for byte.  For the commonest types the equality operator does
-- just that, and sooner.  A generated value was computed anew, perhaps by a newer PostgreSQL, and
-- is compared as text.  The table is "t", and the copy "c".
CREATE OR REPLACE FUNCTION idgen_internal.difference_condition(c idgen_internal.copies)
RETURNS text
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    exact_types CONSTANT regtype[] :=
        '{bool, int2, int4, int8, date, timestamp, timestamptz, uuid, bytea}'::regtype[];
    text_types CONSTANT regtype[] := '{text, varchar}'::regtype[];
BEGIN
    RETURN (
        SELECT string_agg(
                   format(CASE WHEN a.attgenerated = 's' OR a.atttypid = ANY (text_types)
                               THEN 't.%1$I::text COLLATE "C" IS DISTINCT FROM c.%1$I::text'
                               WHEN a.atttypid = ANY (exact_types)
                               THEN 't.%1$I IS DISTINCT FROM c.%1$I'
                               ELSE 'NOT record_image_eq(ROW(t.%1$I%2$s), ROW(c.%1$I))' END,
                          a.attname, '::' || nullif(wide.atttypid, a.atttypid)::regtype),
                   ' OR ')
        FROM pg_attribute a
        JOIN pg_attribute wide ON (wide.attrelid, wide.attname) = (c.copy, a.attname)
        WHERE a.attrelid = c.rel
          AND a.attnum > 0
          AND a.attgenerated <> 'v');
END
$$;
COMMENT ON FUNCTION idgen_internal.difference_condition IS
    'SQL for "this row of the copy is not the table''s"';

-- $1 and $2 bound the ctids.  With $3, a row of the copy that lies beyond them counts too.
CREATE OR REPLACE FUNCTION idgen_internal.comparison_query(c idgen_internal.copies)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN format($sql$
    WITH in_table AS (
        SELECT t.ctid AS idgen_ctid, t.*
        FROM ONLY %1$s t
        WHERE t.ctid >= $1 AND t.ctid < $2
    ),
    in_copy AS (
        SELECT c.*
        FROM ONLY %2$s c
        WHERE c.idgen_ctid >= $1 AND c.idgen_ctid < $2
    ),
    differences (row_id) AS (
        SELECT coalesce(t.idgen_ctid, c.idgen_ctid)
        FROM in_table t
        FULL JOIN in_copy c ON c.idgen_ctid = t.idgen_ctid
        WHERE t.idgen_ctid IS NULL OR c.idgen_ctid IS NULL OR %3$s
        UNION ALL
        SELECT $2
        FROM ONLY %2$s c
        WHERE $3 AND (c.idgen_ctid IS NULL OR c.idgen_ctid >= $2)
        EXCEPT
        SELECT l.row_id
        FROM %4$s l
        WHERE %5$s
    )
    SELECT min(d.row_id) FROM differences d
    $sql$, c.rel, c.copy, idgen_internal.difference_condition(c), c.log,
    idgen_internal.awaits_replay(c));
COMMENT ON FUNCTION idgen_internal.comparison_query IS
    'a query for a ctid at which a table and its copy differ, though it is not in the log';

-- Returns such a ctid, or null.  The last batch also takes whatever the table has grown by.
CREATE OR REPLACE FUNCTION idgen_internal.compare_pages(
    c idgen_internal.copies,
    first_page bigint,
    end_page bigint,
    is_last boolean)
RETURNS tid
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off
SET max_parallel_workers_per_gather = 0
SET extra_float_digits = 3
AS $$
DECLARE
    -- The rows of so many pages are joined at once, which keeps them in the processor's cache.
    pages_per_query CONSTANT int := 64;
    beyond_any_page CONSTANT bigint := 4294967295;
    query CONSTANT text := idgen_internal.comparison_query(c);
    page bigint := first_page;
    next_page bigint;
    difference tid;
BEGIN
    WHILE page < end_page AND difference IS NULL LOOP
        next_page := least(page + pages_per_query, end_page);
        EXECUTE query INTO difference
        USING idgen_internal.first_ctid(page), idgen_internal.first_ctid(next_page), false;
        page := next_page;
    END LOOP;

    IF is_last AND difference IS NULL THEN
        EXECUTE query INTO difference
        USING idgen_internal.first_ctid(end_page), idgen_internal.first_ctid(beyond_any_page), true;
    END IF;
    RETURN difference;
END
$$;
COMMENT ON FUNCTION idgen_internal.compare_pages IS
    'finds a difference between some pages of a table and its copy';

-- A catalog row gets a new xmin whenever it is altered, even if it is altered back.  So this shows
-- a trigger that was disabled for a moment, or a log that had another name.
CREATE OR REPLACE FUNCTION idgen_internal.safeguard_mark(c idgen_internal.copies)
RETURNS text
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    working_tables CONSTANT oid[] := ARRAY[c.copy, c.log, c.pending];
BEGIN
    RETURN concat_ws(
        ' ',
        pg_relation_filenode(c.rel),
        (SELECT n.xmin FROM pg_namespace n WHERE n.oid = c.schema),
        (SELECT string_agg(r.xmin::text, ' ' ORDER BY r.oid)
         FROM pg_class r
         WHERE r.oid = ANY (working_tables)),
        (SELECT string_agg(t.xmin || ' ' || f.xmin, ' ' ORDER BY t.oid)
         FROM pg_trigger t
         JOIN pg_proc f ON f.oid = t.tgfoid
         WHERE t.oid = c.trigger_id OR t.tgrelid = ANY (working_tables)));
END
$$;
COMMENT ON FUNCTION idgen_internal.safeguard_mark IS
    'changes whenever a table or its copy may have been written to behind the triggers';
