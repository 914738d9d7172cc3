--
-- Validating the foreign keys that a swap has added again
--

-- A valid key can have such rows if they were written while its triggers were off.
CREATE OR REPLACE FUNCTION idgen_internal.orphan_query(k pg_constraint)
RETURNS text
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    key_values text;
    is_complete text;
    is_match text;
BEGIN
    SELECT string_agg(format('r.%I', referring.attname), ', ' ORDER BY pair.place),
           string_agg(format('r.%I IS NOT NULL', referring.attname),
                      CASE k.confmatchtype WHEN 'f' THEN ' OR ' ELSE ' AND ' END),
           string_agg(format('t.%I OPERATOR(%s.%s) r.%I%s',
                             target.attname, o.oprnamespace::regnamespace, o.oprname,
                             referring.attname,
                             ' COLLATE ' || nullif(target.attcollation, 0)::regcollation), ' AND ')
    INTO key_values, is_complete, is_match
    FROM unnest(k.conkey, k.confkey, k.conpfeqop)
         WITH ORDINALITY pair (referring_number, target_number, operator_id, place)
    JOIN pg_attribute referring
        ON (referring.attrelid, referring.attnum) = (k.conrelid, pair.referring_number)
    JOIN pg_attribute target ON (target.attrelid, target.attnum) = (k.confrelid, pair.target_number)
    JOIN pg_operator o ON o.oid = pair.operator_id;

    -- With LIMIT, the planner would expect to find such a row soon, and probe for each.
    RETURN format(
        'SELECT min(ROW(%s)::text) FROM %s r WHERE (%s) AND NOT EXISTS (SELECT FROM %s t WHERE %s)',
        key_values, idgen_internal.own_rows(k.conrelid), is_complete,
        idgen_internal.own_rows(k.confrelid), is_match);
END
$$;
COMMENT ON FUNCTION idgen_internal.orphan_query IS
    'a query for the key of a row that breaks a foreign key';

CREATE OR REPLACE FUNCTION idgen_internal.own_rows(rel regclass)
RETURNS text
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN (SELECT concat(CASE WHEN c.relkind <> 'p' THEN 'ONLY ' END, rel)
            FROM pg_class c
            WHERE c.oid = rel);
END
$$;
COMMENT ON FUNCTION idgen_internal.own_rows IS
    'a table for a FROM clause, with its partitions but without its heirs';

CREATE OR REPLACE FUNCTION idgen_internal.orphan_blockers(tables regclass[], kept_keys oid[])
RETURNS TABLE (blocker text, hint text)
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    k pg_constraint;
    orphan text;
BEGIN
    FOR k IN SELECT * FROM idgen_internal.keys_around(tables) LOOP
        CONTINUE WHEN NOT k.convalidated OR k.oid = ANY (kept_keys);

        orphan := idgen_internal.as_owner(k.conrelid, idgen_internal.orphan_query(k));
        IF orphan IS NOT NULL THEN
            blocker := format('Key %s of table %s breaks foreign key %I.',
                              orphan, k.conrelid::regclass, k.conname);
            hint := 'Correct or delete the rows that break a foreign key.';
            RETURN NEXT;
        END IF;
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.orphan_blockers IS
    'the foreign keys that would fail their validation after a swap; reads the tables';

-- "root" is the partitioned table for which a partition holds a key, before PostgreSQL 18.
CREATE OR REPLACE FUNCTION idgen_internal.unfinished_keys(tables regclass[])
RETURNS TABLE (referenced regclass, referring regclass, root regclass, is_valid boolean)
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE ROWS 1
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN QUERY
    SELECT k.confrelid::regclass, k.conrelid::regclass, m.root, k.convalidated
    FROM idgen_internal.keys_around(tables) k
    JOIN pg_class c ON c.oid = k.conrelid
    CROSS JOIN idgen_internal.read_mark(k) m
    WHERE starts_with(obj_description(k.oid, 'pg_constraint'), idgen_internal.validation_mark())
      AND pg_has_role(c.relowner, 'USAGE');
END
$$;
COMMENT ON FUNCTION idgen_internal.unfinished_keys IS
    'the foreign keys from and to some tables that await their validation';

-- Returns what it did, or null if no key is left.
CREATE OR REPLACE FUNCTION idgen_internal.finish_next_key(
    tables regclass[],
    lock_wait interval,
    retry_for interval)
RETURNS text
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    k record;
    detail text;
BEGIN
    SELECT u.*, u.is_valid AND u.root IS NOT NULL AS awaits_root
    INTO k
    FROM idgen_internal.unfinished_keys(tables) u
    ORDER BY awaits_root, u.referring
    LIMIT 1;

    IF NOT FOUND THEN
        RETURN NULL;
    ELSIF k.awaits_root THEN
        PERFORM idgen_internal.as_owner(k.root, format(
            'idgen_internal.join_keys(%L, %L, %L, %L)',
            k.referenced::oid, k.root::oid, lock_wait, retry_for));
        RETURN format('joined the foreign keys from the partitions of %s to %s',
                      k.root, k.referenced);
    END IF;

    PERFORM idgen_internal.as_owner(k.referring, format(
        'idgen_internal.validate_keys(%L, %L, %L)',
        k.referenced::oid, k.referring::oid, retry_for));
    RETURN format('validated the foreign keys from %s to %s', k.referring, k.referenced);
EXCEPTION WHEN foreign_key_violation THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL;
    RAISE foreign_key_violation USING
        MESSAGE = SQLERRM,
        DETAIL = detail,
        HINT = 'The migration has taken effect, but this row was written while the foreign key '
               'was off.  Correct the row, and repeat the call.';
END
$$;
COMMENT ON FUNCTION idgen_internal.finish_next_key IS
    'takes one step towards valid foreign keys after a swap';
