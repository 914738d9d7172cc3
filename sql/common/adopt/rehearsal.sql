--
-- Rehearsing a swap
--
-- The surest way to learn whether a swap will fail is to do it.  So the real code runs on empty
-- successors, under the real locks, and is rolled back.  That takes about as long as the swap.
--

CREATE OR REPLACE FUNCTION idgen_internal.can_rehearse()
RETURNS boolean
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF current_setting('transaction_read_only')::boolean THEN
        RAISE WARNING 'the swap was not rehearsed, because this transaction is read-only'
            USING HINT = 'For a full dry run, repeat it where it can write.';
        RETURN false;
    END IF;
    RETURN true;
END
$$;
COMMENT ON FUNCTION idgen_internal.can_rehearse IS 'whether this transaction can try a swap';

-- A real call does not wait long for a rehearsal, since its swap checks itself anyway.
CREATE OR REPLACE FUNCTION idgen_internal.rehearsal_patience(dry_run boolean, retry_for interval)
RETURNS interval
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN least(retry_for, CASE WHEN dry_run THEN interval '10 seconds' ELSE interval '2 seconds' END);
COMMENT ON FUNCTION idgen_internal.rehearsal_patience IS 'how long a rehearsal tries for its locks';

CREATE OR REPLACE FUNCTION idgen_internal.rehearse_views(tables regclass[], lock_wait interval)
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    LOOP
        EXIT WHEN idgen_internal.rebuild_next_view(tables, false, lock_wait, '0') IS NULL;
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.rehearse_views IS
    'puts empty successors in the place of the materialized views of these tables';

CREATE OR REPLACE FUNCTION idgen_internal.evaluate_and_roll_back(expression text)
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM idgen_internal.evaluate(expression);
    RAISE SQLSTATE 'ID0R1';
EXCEPTION WHEN SQLSTATE 'ID0R1' THEN
    NULL;
END
$$;
COMMENT ON FUNCTION idgen_internal.evaluate_and_roll_back IS
    'evaluates an expression, undoes what it did, and releases its locks';

CREATE OR REPLACE FUNCTION idgen_internal.rehearse(expression text, patience interval)
RETURNS TABLE (blocker text, hint text)
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    retry_pause CONSTANT interval := interval '200 ms';
    deadline CONSTANT timestamptz := clock_timestamp() + patience;
    detail text;
BEGIN
    LOOP
        BEGIN
            PERFORM idgen_internal.evaluate_and_roll_back(expression);
            RETURN;
        EXCEPTION
            WHEN lock_not_available OR deadlock_detected THEN
                GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL;
            WHEN OTHERS THEN  -- to find any error is the point
                GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, hint = PG_EXCEPTION_HINT;
                blocker := rtrim(format('The swap would fail: %s.  %s', SQLERRM, detail));
                hint := coalesce(nullif(hint, ''), 'Remove the cause of the swap''s failure.');
                RETURN NEXT;
                RETURN;
        END;

        EXIT WHEN clock_timestamp() >= deadline;
        PERFORM pg_sleep_for(retry_pause);
    END LOOP;

    RAISE WARNING 'the swap was not rehearsed, because its locks were not free' USING
        DETAIL = coalesce(nullif(detail, ''), 'A table that is linked to this one is in use.'),
        HINT = 'Repeat a dry run when that transaction has ended.  A real call goes on, since a '
               'swap that fails changes nothing.';
END
$$;
COMMENT ON FUNCTION idgen_internal.rehearse IS
    'evaluates an expression that does a swap, rolls it back, and returns its failure if any';
