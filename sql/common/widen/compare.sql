--
-- Comparing a copy with its table
--
-- One snapshot shows both, so this takes no lock.  It goes by ranges of pages, each under its own
-- snapshot, since from then on only the mirror and short replays write to the copy.  Whatever
-- else could set the two apart changes the mark, and then the comparison starts again.
--

-- A stored value is compared byte for byte.  A generated one was computed anew, perhaps by a
-- newer PostgreSQL, and is compared as text.
CREATE OR REPLACE FUNCTION idgen_internal.compared_columns(c idgen_internal.copies)
RETURNS text
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN (SELECT string_agg(format('t.%I%s', a.attname,
                                     CASE WHEN a.attgenerated = 's' THEN '::text'
                                          WHEN a.atttypid <> wide.atttypid
                                          THEN '::' || wide.atttypid::regtype END),
                              ', ' ORDER BY a.attnum)
            FROM pg_attribute a
            JOIN pg_attribute wide ON (wide.attrelid, wide.attname) = (c.copy, a.attname)
            WHERE a.attrelid = c.rel
              AND a.attnum > 0
              AND a.attgenerated <> 'v');
END
$$;
COMMENT ON FUNCTION idgen_internal.compared_columns IS
    'the values of a row that must be the same in a table and its copy';

-- Returns a ctid at which the two differ though it is not in the log, or null.  Without an
-- end_page it takes all the rest, and any row of the copy that has no ctid.
CREATE OR REPLACE FUNCTION idgen_internal.compare_pages(
    c idgen_internal.copies,
    first_page bigint,
    end_page bigint)
RETURNS tid
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off
SET max_parallel_workers_per_gather = 0
SET work_mem = '16MB'
SET extra_float_digits = 3
AS $$
DECLARE
    no_page CONSTANT bigint := 4294967295;
    result tid;
BEGIN
    EXECUTE format($sql$
        WITH in_table AS (
            SELECT t.ctid AS row_id, ROW(%1$s) AS content
            FROM ONLY %2$s t
            WHERE t.ctid >= $1 AND t.ctid < $2
        ),
        in_copy AS (
            SELECT t.idgen_ctid AS row_id, ROW(%1$s) AS content
            FROM ONLY %3$s t
            WHERE t.idgen_ctid >= $1 AND t.idgen_ctid < $2
        ),
        differences AS (
            SELECT coalesce(a.row_id, b.row_id) AS row_id
            FROM in_table a
            FULL JOIN in_copy b ON b.row_id = a.row_id
            WHERE record_image_eq(a.content, b.content) IS NOT TRUE
            UNION ALL
            SELECT $2
            FROM ONLY %3$s t
            WHERE $3 AND (t.idgen_ctid IS NULL OR t.idgen_ctid >= $2)
            EXCEPT
            SELECT l.row_id
            FROM %4$s l
            WHERE %5$s
        )
        SELECT min(d.row_id) FROM differences d
        $sql$, idgen_internal.compared_columns(c), c.rel, c.copy, c.log,
        idgen_internal.awaits_replay(c))
    INTO result
    USING idgen_internal.first_ctid(first_page),
          idgen_internal.first_ctid(coalesce(end_page, no_page)),
          end_page IS NULL;
    RETURN result;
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
