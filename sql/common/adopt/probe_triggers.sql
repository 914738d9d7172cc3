--
-- Probes: triggers
--
-- A trigger is fired at once, for each of its events, whatever its column list and its condition.
-- Any role with the TRIGGER privilege may have made it, and its probe runs as the table's owner.
-- So the probe holds no code of a role that lacks the owner's rights.
--

-- A trigger that takes the key from a sequence, or adds 1 to the highest, would overrule the new
-- default.
CREATE OR REPLACE FUNCTION idgen_internal.probe_check_kept(
    inserted bigint,
    first_key bigint,
    key_offset int)
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    tolerance CONSTANT interval := interval '1 minute';
    is_new_id CONSTANT boolean :=
        inserted NOT BETWEEN first_key AND first_key + key_offset
        AND idgen_internal.time_of(inserted) - clock_timestamp() BETWEEN -tolerance AND tolerance;
BEGIN
    IF first_key > 1 AND inserted NOT IN (first_key, first_key + key_offset) AND NOT is_new_id THEN
        RAISE triggered_data_change_violation USING
            MESSAGE = format('it replaces the key with %s', inserted);
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.probe_check_kept IS
    'fails if a row that was inserted into a twin has neither its own key nor a new ID';

-- key_column is null for a table that only refers to the key.
CREATE OR REPLACE FUNCTION idgen_internal.twin_writes(
    rel regclass,
    twin text,
    keys name[],
    key_column name)
RETURNS TABLE (event text, tgtype_bit int, statement text)
LANGUAGE plpgsql STABLE PARALLEL SAFE ROWS 3
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    on_insert CONSTANT int := 4;
    on_delete CONSTANT int := 8;
    on_update CONSTANT int := 16;
    first_row CONSTANT tid := tid '(0,1)';
    -- The new row's key is beyond those of the twin, and is not the highest plus 1.
    key_offset CONSTANT int := 7;
    is_unique CONSTANT boolean := idgen_internal.primary_key_column(rel) = ANY (keys);
    fields text;
    key_check text;
BEGIN
    SELECT string_agg(CASE WHEN is_unique AND a.attname = ANY (keys) AND a.attlen > 0
                           THEN format('%I + %s', a.attname, key_offset)
                           ELSE quote_ident(a.attname) END,
                      ', ' ORDER BY a.attnum)
    INTO fields
    FROM pg_attribute a
    WHERE a.attrelid = rel
      AND a.attnum > 0
      AND NOT a.attisdropped;

    IF key_column IS NOT NULL THEN
        key_check := format(
            'RETURNING idgen_internal.probe_check_kept(%1$I, (SELECT min(%1$I) FROM %2$s), %3$s)',
            key_column, twin, key_offset);
    END IF;

    RETURN QUERY VALUES
        ('INSERT', on_insert,
         format('INSERT INTO %1$s SELECT %2$s FROM %1$s LIMIT 1 %3$s', twin, fields, key_check)),
        ('DELETE', on_delete,
         format('DELETE FROM %s WHERE ctid = %L', twin, first_row)),
        ('UPDATE', on_update,
         format('UPDATE %1$s SET %2$I = %2$I WHERE ctid = %3$L', twin, keys[1], first_row));
END
$$;
COMMENT ON FUNCTION idgen_internal.twin_writes IS
    'for each event of a trigger, a statement that causes it on a twin';

-- The arguments are stored as one string of bytes, in which a zero ends each.
CREATE OR REPLACE FUNCTION idgen_internal.probe_trigger_call(t pg_trigger) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH argument AS (
        SELECT convert_from(decode(m.hex[1], 'hex'), getdatabaseencoding()) AS value, m.n
        FROM regexp_matches(encode(t.tgargs, 'hex'), '((?:[^0].|0[^0])*)00', 'g')
             WITH ORDINALITY m (hex, n)
    )
    SELECT format('%s.%I(%s)',
                  f.pronamespace::regnamespace,
                  f.proname,
                  (SELECT string_agg(quote_literal(a.value), ', ' ORDER BY a.n) FROM argument a))
    FROM pg_proc f
    WHERE f.oid = t.tgfoid
$$;
COMMENT ON FUNCTION idgen_internal.probe_trigger_call IS
    'the function of a trigger, with its arguments';

-- A condition can run any query through a built-in function such as query_to_xml().  No immutable
-- one does that.  pg_depend leaves out built-in functions, so they are read from the parse tree.
CREATE OR REPLACE FUNCTION idgen_internal.is_harmless_condition(t pg_trigger, role oid)
RETURNS boolean
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT NOT EXISTS (
        SELECT
        FROM regexp_matches(t.tgqual::text, ':(?:op)?funcid ([0-9]+)', 'g') called
        JOIN pg_proc f ON f.oid = called[1]::oid
        WHERE f.provolatile <> 'i'
           OR NOT idgen_internal.has_rights_of(f.proowner, role)

        UNION ALL
        SELECT
        FROM pg_depend d
        LEFT JOIN pg_type y ON d.refclassid = 'pg_type'::regclass AND y.oid = d.refobjid
        LEFT JOIN pg_operator o ON d.refclassid = 'pg_operator'::regclass AND o.oid = d.refobjid
        WHERE d.classid = 'pg_trigger'::regclass
          AND d.objid = t.oid
          AND NOT idgen_internal.has_rights_of(coalesce(y.typowner, o.oprowner), role))
$$;
COMMENT ON FUNCTION idgen_internal.is_harmless_condition IS
    'whether a role can evaluate the WHEN clause of a trigger, whoever wrote it';

CREATE OR REPLACE FUNCTION idgen_internal.trigger_probe_actions(
    t pg_trigger,
    keys name[],
    table_owner oid)
RETURNS TABLE (action text, obstacle text)
LANGUAGE plpgsql STABLE PARALLEL SAFE ROWS 1
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    for_each_row CONSTANT int := 1;
    author CONSTANT regrole := (SELECT f.proowner FROM pg_proc f WHERE f.oid = t.tgfoid);
    names_key CONSTANT boolean := EXISTS (
        SELECT
        FROM pg_depend d
        JOIN pg_attribute a ON a.attrelid = d.refobjid AND a.attnum = d.refobjsubid
        WHERE d.classid = 'pg_trigger'::regclass
          AND d.objid = t.oid
          AND d.refclassid = 'pg_class'::regclass
          AND a.attname = ANY (keys));
BEGIN
    IF NOT idgen_internal.has_rights_of(author, table_owner) THEN
        obstacle := format('its function belongs to role %s', author);
        RETURN NEXT;
        RETURN;
    END IF;

    action := format('FOR EACH %s EXECUTE FUNCTION %s',
                     CASE WHEN t.tgtype & for_each_row = 0 THEN 'STATEMENT' ELSE 'ROW' END,
                     idgen_internal.probe_trigger_call(t));
    RETURN NEXT;

    -- The condition may itself fail on a wide key.
    IF t.tgqual IS NOT NULL AND names_key THEN
        IF idgen_internal.is_harmless_condition(t, table_owner) THEN
            action := substring(pg_get_triggerdef(t.oid)
                                FROM '^(?:[^"]|"[^"]*")*? (FOR EACH .*)$');
        ELSE
            obstacle := 'its condition uses code that is not immutable, or is another role''s';
        END IF;
        RETURN NEXT;
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.trigger_probe_actions IS
    'the clauses from FOR EACH onwards with which to try a trigger, or why it cannot be tried';

CREATE OR REPLACE FUNCTION idgen_internal.trigger_probes(
    rel regclass,
    twin text,
    keys name[],
    key_column name)
RETURNS TABLE (subject text, statement text, schemas text[], obstacle text)
LANGUAGE plpgsql STABLE PARALLEL SAFE ROWS 2
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    fires_before CONSTANT int := 2;
    owner CONSTANT oid := (SELECT c.relowner FROM pg_class c WHERE c.oid = rel);
    t pg_trigger;
    transition_tables text;
BEGIN
    FOR t IN
        SELECT g.*
        FROM pg_trigger g
        WHERE g.tgrelid = rel
          AND NOT g.tgisinternal
          AND g.tgparentid = 0
          AND g.tgenabled <> 'D'
          AND g.tgname NOT IN ('idgen_migration', 'idgen_partitioning')
          AND g.tgfoid <> 'idgen_internal.refuse_missable_row()'::regprocedure
    LOOP
        transition_tables := concat('OLD TABLE ' || quote_ident(t.tgoldtable),
                                    ' NEW TABLE ' || quote_ident(t.tgnewtable));
        RETURN QUERY
        SELECT format('Trigger %I on table %s', t.tgname, rel),
               format('CREATE TRIGGER %I %s %s ON %s %s %s; %s',
                      t.tgname,
                      CASE WHEN t.tgtype & fires_before = 0 THEN 'AFTER' ELSE 'BEFORE' END,
                      w.event,
                      twin,
                      'REFERENCING ' || nullif(transition_tables, ''),
                      a.action,
                      w.statement),
               idgen_internal.probe_schemas('pg_trigger', t.oid),
               a.obstacle
        FROM idgen_internal.twin_writes(rel, twin, keys, key_column) w
        CROSS JOIN idgen_internal.trigger_probe_actions(t, keys, owner) a
        WHERE t.tgtype & w.tgtype_bit <> 0;
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.trigger_probes IS
    'SQL that fires each trigger of a table on its twin';

-- Code that names a narrow table with its schema misses the twin, and overflows only because
-- that table is not widened yet.
CREATE OR REPLACE FUNCTION idgen_internal.probe_missed_twin(tables regclass[], context text)
RETURNS boolean
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH running AS MATERIALIZED (
        SELECT f.prosrc
        FROM pg_proc f
        WHERE strpos(context, f.proname || '(') > 0
    ), named AS MATERIALIZED (
        SELECT idgen_internal.migration_pattern(c.relname) AS pattern
        FROM pg_class c
        WHERE c.oid = ANY (tables)
          AND strpos(lower(concat(context, (SELECT string_agg(f.prosrc, ' ') FROM running f))),
                     lower(c.relname)) > 0
    )
    SELECT EXISTS (
        SELECT
        FROM named t
        WHERE context ~* format(E'(into|update)\\s+(\\S+[.])?"?%s\\M', t.pattern)
        UNION ALL
        SELECT
        FROM named t
        JOIN running f ON f.prosrc ~* format(E'[.]"?%s"?([.]\\S+)?%%(row)?type', t.pattern))
$$;
COMMENT ON FUNCTION idgen_internal.probe_missed_twin IS
    'whether the context of an error shows that it may come from one of these narrow tables';
