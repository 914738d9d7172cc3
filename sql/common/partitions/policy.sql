--
-- Storing and reading policies.  No other file reads or writes their triggers and comments.
--
-- A policy is the argument of a trigger on its table, and the trigger does nothing.  That makes
-- it part of the table's definition: PostgreSQL itself keeps it through a rename, writes it into
-- every dump, and drops it with the table.  CREATE TABLE ... LIKE does not copy it, so an archive
-- of the same shape gets no retention.
--
-- Any role with the TRIGGER privilege can write such a trigger, but only the owner can comment
-- on it.  So the comment, the seal, holds a copy, and that is what counts.  The seal also holds
-- what maintenance has seen, which must survive a crash, a failover and a dump.
--

CREATE OR REPLACE FUNCTION idgen_internal.partitioning_policy()
RETURNS trigger
LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION idgen_internal.partitioning_policy IS
    'does nothing; a trigger''s argument is the partitioning policy of its table';

CREATE OR REPLACE VIEW idgen_internal.policy_triggers AS
SELECT t.oid AS policy_id,
       t.tgrelid::regclass AS parent,
       c.relowner AS owner,
       t.tgname AS trigger_name,
       t.tgargs AS arguments,
       t.tgenabled <> 'D' AS is_enabled
FROM pg_trigger t
JOIN pg_class c ON c.oid = t.tgrelid
WHERE t.tgfoid = 'idgen_internal.partitioning_policy()'::regprocedure
  AND t.tgparentid = 0;
COMMENT ON VIEW idgen_internal.policy_triggers IS 'the triggers that hold partitioning policies';

CREATE OR REPLACE FUNCTION idgen_internal.trigger_argument(arguments bytea)
RETURNS text
LANGUAGE sql STABLE STRICT PARALLEL SAFE
RETURN convert_from(rtrim(arguments, decode('00', 'hex')), getdatabaseencoding());
COMMENT ON FUNCTION idgen_internal.trigger_argument IS 'the text of a trigger''s only argument';

CREATE OR REPLACE FUNCTION idgen_internal.policy_of(rel regclass)
RETURNS idgen_internal.policy
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET IntervalStyle = postgres
SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
    stored record;
    fields jsonb;
    p idgen_internal.policy;
BEGIN
    SELECT t.trigger_name, t.is_enabled,
           idgen_internal.trigger_argument(t.arguments) AS argument,
           substr(d.description, length('idgen seal '))::jsonb AS seal
    INTO stored
    FROM idgen_internal.policy_triggers t
    LEFT JOIN pg_description d
        ON (d.objoid, d.classoid) = (t.policy_id, 'pg_trigger'::regclass)
       AND starts_with(d.description, 'idgen seal {')
    WHERE t.parent = rel
    ORDER BY d.description IS NULL, t.policy_id
    LIMIT 1;

    IF NOT FOUND THEN
        RETURN NULL;
    ELSIF stored.seal IS NOT NULL THEN
        fields := stored.seal || (stored.seal -> 'policy');
    ELSE
        -- Take no more from the trigger than creating partitions needs, or confirming them.
        SELECT jsonb_object_agg(key, stored.argument::jsonb -> key)
        INTO fields
        FROM unnest('{step, ahead, retain, time_zone, detach}'::text[]) key;
    END IF;

    p := jsonb_populate_record(p, fields);
    p.parent := rel;
    p.trigger_name := stored.trigger_name;
    p.is_enabled := stored.is_enabled;
    p.is_confirmed := (stored.seal ->> 'policy' = stored.argument) IS TRUE;

    -- Release 1.2 had one kind of ID.  Its seal has at most one stretch that the clock may have
    -- jumped over.
    IF p.known IS NOT NULL THEN
        p.id_bits := coalesce(p.id_bits, 64);
    END IF;
    IF fields ? 'jumped_to' THEN
        p.uncounted := multirange(tstzrange((fields ->> 'jumped_from')::timestamptz,
                                            (fields ->> 'jumped_to')::timestamptz));
    ELSIF p.known IS NOT NULL THEN
        p.uncounted := coalesce(p.uncounted, '{}');
    END IF;
    RETURN p;
END
$$;
COMMENT ON FUNCTION idgen_internal.policy_of IS 'the partitioning policy of a table, or null';

CREATE OR REPLACE FUNCTION idgen_internal.policy_argument(p idgen_internal.policy)
RETURNS jsonb
LANGUAGE sql STABLE PARALLEL SAFE
SET IntervalStyle = postgres
RETURN jsonb_strip_nulls(jsonb_build_object(
    'step', p.step,
    'ahead', p.ahead,
    'retain', p.retain,
    'time_zone', p.time_zone,
    'detach', p.detach,
    'partition_schema', p.partition_schema));
COMMENT ON FUNCTION idgen_internal.policy_argument IS
    'what the owner set, as the argument of the trigger';

CREATE OR REPLACE FUNCTION idgen_internal.has_trigger_for(p idgen_internal.policy)
RETURNS boolean
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT count(*) = 1 AND bool_and(
        t.trigger_name = p.trigger_name
        AND t.arguments = convert_to(idgen_internal.policy_argument(p)::text, getdatabaseencoding())
                          || decode('00', 'hex'))
    FROM idgen_internal.policy_triggers t
    WHERE t.parent = p.parent
$$;
COMMENT ON FUNCTION idgen_internal.has_trigger_for IS
    'whether a table has the trigger of this policy, and that of no other';

CREATE OR REPLACE FUNCTION idgen_internal.policy_statement(p idgen_internal.policy)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET IntervalStyle = postgres
AS $$
    SELECT format('SELECT %s(%L, %L, ahead => %L, retain => %L, time_zone => %L, detach => %s)',
                  idgen_internal.public_name('idgen_set_partitioning'), p.parent::regclass,
                  p.step, p.ahead, p.retain, p.time_zone, coalesce(p.detach, true)::text)
$$;
COMMENT ON FUNCTION idgen_internal.policy_statement IS 'the statement that sets a policy again';

CREATE OR REPLACE FUNCTION idgen_internal.write_seal(p idgen_internal.policy)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET DateStyle = ISO
SET timezone = 'UTC'
AS $$
DECLARE
    seal CONSTANT jsonb := jsonb_strip_nulls(jsonb_build_object(
        'policy', idgen_internal.policy_argument(p),
        'known', p.known,
        'strangers', p.strangers,
        'epoch', p.epoch,
        'id_bits', p.id_bits,
        'checked_at', p.checked_at,
        'uncounted', p.uncounted,
        'serial_until', p.serial_until,
        'sequence_values', p.sequence_values,
        'sequence_moved_at', p.sequence_moved_at,
        'referrers', p.referrers,
        'referrer_lost_at', p.referrer_lost_at,
        'retired', p.retired));
BEGIN
    IF p.known IS NOT NULL THEN
        EXECUTE format('COMMENT ON TRIGGER %I ON %s IS %L',
                       p.trigger_name, p.parent::regclass, concat('idgen seal ', seal));
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.write_seal IS
    'stores the seal of a policy that has one; needs the table''s turn';

CREATE OR REPLACE FUNCTION idgen_internal.write_trigger(rel regclass, argument jsonb)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    unsafe_triggers CONSTANT text := current_setting('citus.enable_unsafe_triggers', true);
    other name;
BEGIN
    -- Citus refuses triggers because they fire on each shard, which is harmless here.
    IF unsafe_triggers IS NOT NULL THEN
        PERFORM set_config('citus.enable_unsafe_triggers', 'on', true);
    END IF;

    FOR other IN
        SELECT t.trigger_name
        FROM idgen_internal.policy_triggers t
        WHERE t.parent = rel
          AND (argument IS NULL OR t.trigger_name <> 'idgen_partitioning')
    LOOP
        EXECUTE format('DROP TRIGGER %I ON %s', other, rel);
    END LOOP;

    -- A trigger of the user's that has this name is not replaced.
    IF argument IS NOT NULL THEN
        EXECUTE format(
            'CREATE %s TRIGGER idgen_partitioning AFTER TRUNCATE ON %s '
            'EXECUTE FUNCTION idgen_internal.partitioning_policy(%L)',
            (SELECT 'OR REPLACE' FROM idgen_internal.policy_triggers t WHERE t.parent = rel),
            rel, argument);
    END IF;

    IF unsafe_triggers IS NOT NULL THEN
        PERFORM set_config('citus.enable_unsafe_triggers', unsafe_triggers, true);
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.write_trigger IS
    'writes the trigger of a table''s policy, or with null removes it';

CREATE OR REPLACE FUNCTION idgen_internal.check_policy(
    step interval,
    ahead interval,
    retain interval,
    time_zone text)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET IntervalStyle = postgres_verbose
AS $$
DECLARE
    retain_as_read CONSTANT text := ltrim(retain::text, '@ ');
BEGIN
    PERFORM idgen_internal.partition_periods(step, now(), now(), coalesce(time_zone, 'UTC'));
    IF ahead NOT BETWEEN '1 millisecond' AND least(idgen_internal.max_steps() * step, '400 years')
    THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('ahead "%s" is out of range', ltrim(ahead::text, '@ ')),
            DETAIL = format('It must be more than zero, and at most %s steps.',
                            idgen_internal.max_steps());
    ELSIF retain NOT BETWEEN '1 millisecond' AND '100 years' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('retain "%s" is out of range', retain_as_read),
            DETAIL = 'It must be between 1 millisecond and 100 years.',
            HINT = 'To keep every partition, leave it out.';
    ELSIF retain < least(step, '6 hours') THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('retain was read as %s, which is shorter than both one step and '
                             '6 hours', retain_as_read),
            DETAIL = 'PostgreSQL reads a bare number as seconds, and "M" as minutes.',
            HINT = 'Spell out the unit, as in ''30 days'' or ''6 months''.';
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.check_policy IS
    'refuses a policy that cannot be followed, or cannot be meant';
