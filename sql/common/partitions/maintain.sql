--
-- Running maintenance
--

-- A table comes after those that refer to it, whose retention may free its partitions.
CREATE OR REPLACE FUNCTION idgen_internal.tables_to_maintain(rel regclass) RETURNS regclass[]
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
    IF rel IS NULL THEN
        RETURN ARRAY(
            WITH RECURSIVE foreign_keys AS (SELECT conrelid, confrelid FROM pg_constraint WHERE contype = 'f' AND conparentid = 0),
            referrers (parent, referrer) AS (
                SELECT parent, parent::oid FROM idgen_internal.policy_triggers
                WHERE pg_has_role(owner, 'USAGE') AND NOT idgen_internal.is_citus_copy(parent)
                UNION
                SELECT parent, conrelid FROM referrers JOIN foreign_keys ON confrelid = referrer
            )
            SELECT parent FROM referrers GROUP BY parent ORDER BY count(*), parent::text COLLATE "C");
    END IF;
    PERFORM idgen_internal.check_owner(rel);
    IF NOT EXISTS (SELECT FROM idgen_internal.policy_triggers WHERE parent = rel) THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('table %s has no partitioning policy', rel),
            HINT = 'Give it one with idgen_set_partitioning().';
    END IF;
    RETURN ARRAY(SELECT rel WHERE NOT idgen_internal.is_citus_copy(rel));
END
$$;
COMMENT ON FUNCTION idgen_internal.tables_to_maintain IS 'the one table, or else all of the current role''s that have a policy';

-- With a phase, returns the calls of its steps; with a call, runs it.  An error is
-- returned, not raised, so that it is recorded and the run can go on.
CREATE OR REPLACE FUNCTION idgen_internal.maintenance_try(parent regclass, phase text, call text,
    lock_wait interval, retry_for interval, trust_clock boolean, OUT calls text[], OUT errors jsonb[])
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    detail text;
    hint text;
BEGIN
    calls := '{}';
    errors := '{}';
    IF call IS NOT NULL THEN
        PERFORM idgen_internal.step_with_retries(parent, call, lock_wait, retry_for);
    ELSE
        calls := ARRAY(SELECT p.call FROM idgen_internal.plan_phase(parent, phase, trust_clock, dry_run => false) WITH ORDINALITY p
                       GROUP BY p.call ORDER BY min(p.ordinality));
    END IF;
EXCEPTION WHEN OTHERS OR assert_failure OR query_canceled THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, hint = PG_EXCEPTION_HINT;
    IF SQLSTATE = '57014' THEN
        hint := 'The next run will go on from here.  Moving many rows needs statement_timeout to be off.';
    ELSIF SQLSTATE IN ('42883', '42P01') THEN
        hint := 'Only pg_catalog is on the search_path.  Give a function that needs more its own, with ALTER FUNCTION ... SET search_path.';
    END IF;
    errors := ARRAY[jsonb_build_object('table_id', parent::oid, 'parent', parent::text, 'sqlstate', SQLSTATE, 'message', SQLERRM,
                                       'detail', nullif(detail, ''), 'hint', nullif(hint, ''))];
END
$$;
COMMENT ON FUNCTION idgen_internal.maintenance_try IS 'plans a phase or runs a step, and returns its error if it has one';

CREATE OR REPLACE FUNCTION idgen_internal.ends_in(errors jsonb[], code text) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN errors[cardinality(errors)] ->> 'sqlstate' IS NOT DISTINCT FROM code;
END
$$;
COMMENT ON FUNCTION idgen_internal.ends_in IS 'whether the last of a list of errors has this SQLSTATE';

CREATE OR REPLACE FUNCTION idgen_internal.maintenance_raise(errors jsonb[]) RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    tables text;
    details text;
    hints text;
BEGIN
    SELECT string_agg(DISTINCT e ->> 'parent', ', '),
           string_agg(format('%s: %s.', e ->> 'parent', e ->> 'message') || coalesce(' ' || (e ->> 'detail'), ''), E'\n'),
           string_agg(DISTINCT e ->> 'hint', E'\n')
    INTO tables, details, hints FROM unnest(errors) e;
    IF tables IS NOT NULL THEN
        RAISE USING ERRCODE = CASE WHEN idgen_internal.ends_in(errors, '57014') THEN '57014' ELSE errors[1] ->> 'sqlstate' END,
                    MESSAGE = format('could not finish the maintenance of %s', tables),
                    DETAIL = details, HINT = coalesce(hints, 'All other work is done.  The next run will try again.');
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.maintenance_raise IS 'raises one error for all those of a run, with the SQLSTATE of a cancel or else of the first';

CREATE OR REPLACE FUNCTION idgen_internal.maintenance_preview(rel regclass, trust_clock boolean)
RETURNS TABLE (action text, partition text, ids int8range, note text)
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    policy record;
    referring regclass;
BEGIN
    policy := idgen_internal.policy_of(rel);
    FOR action, partition, ids IN
        SELECT p.action, p.partition, p.ids
        FROM unnest('{detach, create, move, retire}'::text[]) phase, idgen_internal.plan_phase(rel, phase, trust_clock, dry_run => true) p
    LOOP
        note := NULL;
        IF action = 'keep' THEN
            note := 'the clock may be ahead';
        ELSIF action = 'move rows'
              AND idgen_internal.end_time(ids) <= idgen_internal.policy_cutoff(now(), policy.retain, policy.time_zone) THEN
            note := 'these rows have expired, so the partition is then retired';
        ELSIF action IN ('drop', 'detach') THEN
            referring := idgen_internal.as_owner(rel, format('idgen_internal.table_referring_to(%L, %L, %L)::oid',
                                                                  rel::oid, partition::regclass::oid, ids))::oid;
            IF referring IS NOT NULL THEN
                action := 'keep';
                note := format('rows of table %s refer to it', referring);
            END IF;
        END IF;
        RETURN NEXT;
    END LOOP;
EXCEPTION WHEN OTHERS THEN
    RETURN QUERY SELECT 'fail', NULL, NULL::int8range, SQLERRM;
END
$$;
COMMENT ON FUNCTION idgen_internal.maintenance_preview IS 'what the maintenance of one table would do';

CREATE OR REPLACE FUNCTION @extschema@.idgen_maintenance_plan(only_parent regclass DEFAULT NULL)
RETURNS TABLE (parent regclass, action text, partition text, from_time timestamptz, to_time timestamptz, note text)
LANGUAGE sql VOLATILE PARALLEL UNSAFE ROWS 10 SET search_path = pg_catalog, pg_temp AS $$
    SELECT rel, p.action, p.partition, idgen_internal.start_time(p.ids), idgen_internal.end_time(p.ids), p.note
    FROM unnest(idgen_internal.tables_to_maintain(only_parent)) rel, idgen_internal.maintenance_preview(rel, false) p
$$;
COMMENT ON FUNCTION @extschema@.idgen_maintenance_plan(regclass) IS 'what idgen_maintain would do now; does none of it';

CREATE OR REPLACE FUNCTION idgen_internal.maintenance_check_arguments(dry_run boolean, lock_wait interval, retry_for interval,
                                                                      trust_clock boolean) RETURNS void
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF num_nulls(dry_run, lock_wait, retry_for, trust_clock) > 0 THEN
        RAISE null_value_not_allowed USING MESSAGE = 'only the argument parent of idgen_maintain may be null';
    ELSIF lock_wait NOT BETWEEN '1 millisecond' AND '1 hour' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('lock_wait "%s" is out of range', lock_wait),
            DETAIL = 'It must be between 1 millisecond and 1 hour.';
    ELSIF retry_for NOT BETWEEN '0' AND '1 day' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('retry_for "%s" is out of range', retry_for),
            DETAIL = 'It must be between zero and 1 day.';
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.maintenance_check_arguments IS 'checks the arguments of idgen_maintain';

-- A procedure that commits can have no SET clause.  So every name here is qualified,
-- and the work is left to functions that have one.
CREATE OR REPLACE PROCEDURE @extschema@.idgen_maintain(parent regclass DEFAULT NULL, dry_run boolean DEFAULT false,
                                           lock_wait interval DEFAULT '100 ms', retry_for interval DEFAULT '10 seconds',
                                           trust_clock boolean DEFAULT false)
LANGUAGE plpgsql AS $$
DECLARE
    tables pg_catalog.regclass[];
    rel pg_catalog.regclass;
    phase pg_catalog.text;
    call pg_catalog.text;
    planned pg_catalog.record;
    done pg_catalog.record;
    blocked_step pg_catalog.text;
    errors pg_catalog.jsonb[] := '{}';
BEGIN
    PERFORM idgen_internal.maintenance_check_arguments(dry_run, lock_wait, retry_for, trust_clock);
    IF dry_run THEN
        FOR planned IN SELECT t, p.* FROM pg_catalog.unnest(idgen_internal.tables_to_maintain(parent)) t,
                                          idgen_internal.maintenance_preview(t, trust_clock) p
        LOOP
            RAISE NOTICE '%: %', planned.t, pg_catalog.concat_ws(': ', planned.action, planned.partition, planned.note);
        END LOOP;
        RETURN;
    ELSIF pg_catalog.pg_is_in_recovery() THEN
        RETURN;
    END IF;

    -- A commit always fails in this block, and only its message tells whether the caller
    -- has a transaction open.  Where messages are translated, the next commit tells the caller.
    BEGIN
        COMMIT;
    EXCEPTION WHEN invalid_transaction_termination THEN
        IF SQLERRM OPERATOR(pg_catalog.=) 'invalid transaction termination' THEN
            RAISE invalid_transaction_termination USING
                MESSAGE = 'idgen_maintain cannot run inside a transaction block or a function',
                DETAIL = 'It commits after each step, to hold its locks briefly.',
                HINT = 'Turn on the driver''s autocommit, and send the CALL by itself.';
        END IF;
    END;

    -- A step must see what another run committed while it waited for its turn.
    COMMIT;
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;

    -- Every table gets its empty partitions before any slow work starts, which may never end.
    tables := idgen_internal.tables_to_maintain(parent);
    <<run>>
    FOREACH phase IN ARRAY ARRAY['detach', 'create', 'move', 'retire', 'cleanup'] LOOP
        FOREACH rel IN ARRAY tables LOOP
            planned := idgen_internal.maintenance_try(rel, phase, NULL, lock_wait, retry_for, trust_clock);
            COMMIT AND CHAIN;
            errors := pg_catalog.array_cat(errors, planned.errors);
            blocked_step := NULL;
            FOREACH call IN ARRAY planned.calls LOOP
                -- Steps of one kind would wait for the same lock.
                CONTINUE WHEN pg_catalog.starts_with(call, blocked_step);
                done := idgen_internal.maintenance_try(rel, phase, call, lock_wait, retry_for, trust_clock);
                COMMIT AND CHAIN;
                errors := pg_catalog.array_cat(errors, done.errors);
                EXIT WHEN idgen_internal.ends_in(errors, '57014');
                IF idgen_internal.ends_in(done.errors, '55P03') THEN
                    blocked_step := pg_catalog.split_part(call, '(', 1);
                END IF;
            END LOOP;

            IF idgen_internal.ends_in(errors, '57014') THEN
                tables := ARRAY[rel];  -- the others were not finished, and keep their record
                EXIT run;
            END IF;
        END LOOP;
    END LOOP;

    FOREACH rel IN ARRAY tables LOOP
        PERFORM idgen_internal.run_record(rel, errors);
        COMMIT AND CHAIN;
    END LOOP;
    PERFORM idgen_internal.maintenance_raise(errors);
END
$$;
COMMENT ON PROCEDURE @extschema@.idgen_maintain(regclass, boolean, interval, interval, boolean) IS
    'creates and retires partitions as their tables'' policies say; commits step by step';
