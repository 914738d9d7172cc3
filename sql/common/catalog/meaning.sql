--
-- Checking that each object means afterwards what it meant before
--
-- An object is carried over by printing its definition and parsing that again, and names can
-- resolve differently the second time.  So its facts are read from the catalogs before and
-- afterwards, and compared.  They come from the parsed trees, and never from the printed text.
-- Integer types of any width count as the same.
--

CREATE OR REPLACE FUNCTION idgen_internal.without_width(name text)
RETURNS text
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN regexp_replace(name, '[[:<:]](smallint|integer|bigint)[[:>:]]|int[248]', 'bigint', 'g');
COMMENT ON FUNCTION idgen_internal.without_width IS
    'the name of a type, a routine or an operator class, with every integer type spelled alike';

-- pg_depend would not do, for it omits built-in objects and does not count uses.  Casts are
-- left out: they come and go with a column's width, and any other shows in what it feeds.
CREATE OR REPLACE FUNCTION idgen_internal.tree_facts(tree text)
RETURNS SETOF text
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE ROWS 5
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    operator_fields CONSTANT text[] := ARRAY['opno', 'opnos', 'eqop', 'sortop'];
    function_fields CONSTANT text[] := ARRAY['funcid', 'aggfnoid', 'winfnoid'];
    collation_fields CONSTANT text[] := ARRAY['inputcollid', 'inputcollids', 'collOid'];
    field_pattern CONSTANT text := format(
        ':(%s) (?:[(]o )?([0-9][0-9 ]*)',
        array_to_string(operator_fields || function_fields || collation_fields, '|'));
BEGIN
    RETURN QUERY
    WITH uses AS (
        SELECT m.parts[1] AS field,
               string_to_table(rtrim(m.parts[2]), ' ')::oid AS id
        FROM regexp_matches(tree, field_pattern, 'g') m (parts)
    ),
    named AS (
        SELECT CASE WHEN u.field = ANY (operator_fields) THEN 'operator ' || u.id::regoperator
                    WHEN u.field = ANY (function_fields) THEN 'function ' || u.id::regprocedure
                    ELSE 'collation ' || u.id::regcollation END AS name
        FROM uses u
        WHERE u.id NOT IN (0, '"default"'::regcollation)
          AND NOT (u.field = 'funcid' AND u.id IN (SELECT c.castfunc FROM pg_cast c))
    )
    SELECT concat(idgen_internal.without_width(n.name), ', ' || nullif(count(*), 1) || ' times')
    FROM named n
    GROUP BY idgen_internal.without_width(n.name);
END
$$;
COMMENT ON FUNCTION idgen_internal.tree_facts IS
    'the operators, functions and collations that a parsed expression or query uses';

CREATE OR REPLACE FUNCTION idgen_internal.privilege_facts(acl aclitem[], column_name name = NULL)
RETURNS SETOF text
LANGUAGE plpgsql STABLE PARALLEL SAFE ROWS 5
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN QUERY
    SELECT concat('privileges ', item, ' on column ' || quote_ident(column_name))
    FROM unnest(acl) item;
END
$$;
COMMENT ON FUNCTION idgen_internal.privilege_facts IS 'the items of an access list';

CREATE OR REPLACE FUNCTION idgen_internal.column_names(rel regclass, numbers smallint[])
RETURNS text
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN (SELECT string_agg(quote_ident(a.attname), ', ' ORDER BY n.place)
            FROM unnest(numbers) WITH ORDINALITY n (attnum, place)
            JOIN pg_attribute a ON (a.attrelid, a.attnum) = (rel, n.attnum));
END
$$;
COMMENT ON FUNCTION idgen_internal.column_names IS 'some columns of a relation, as a list for SQL';

-- The column types of a view follow from its query, whose facts are those of its rule.
CREATE OR REPLACE FUNCTION idgen_internal.relation_facts(rel regclass)
RETURNS SETOF text
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    c CONSTANT pg_class := (SELECT r FROM pg_class r WHERE r.oid = rel);
    acl_kind CONSTANT "char" := CASE c.relkind WHEN 'S' THEN 's' ELSE 'r' END;
BEGIN
    RETURN NEXT format('owner %s', c.relowner::regrole);
    RETURN NEXT format('row security %s, forced %s', c.relrowsecurity, c.relforcerowsecurity);
    RETURN NEXT format('persistence %s, replica identity %s', c.relpersistence, c.relreplident);
    RETURN QUERY
    SELECT idgen_internal.privilege_facts(coalesce(c.relacl, acldefault(acl_kind, c.relowner)));

    IF c.relkind = 'v' THEN
        RETURN QUERY SELECT 'option ' || unnest(c.reloptions);
    END IF;

    RETURN QUERY
    WITH columns AS (
        SELECT *
        FROM pg_attribute a
        WHERE a.attrelid = rel
          AND a.attnum > 0
          AND NOT a.attisdropped
    )
    SELECT format('column %I in place %s', a.attname, rank() OVER (ORDER BY a.attnum))
    FROM columns a
    UNION ALL
    SELECT concat_ws(' ', 'column', quote_ident(a.attname),
                     idgen_internal.without_width(format_type(a.atttypid, a.atttypmod)),
                     'collation ' || nullif(a.attcollation, 0)::regcollation,
                     'identity ' || nullif(a.attidentity::text, ''),
                     'generated ' || nullif(a.attgenerated::text, ''),
                     CASE WHEN a.attnotnull THEN 'not null' END)
    FROM columns a
    WHERE c.relkind IN ('r', 'p')
    UNION ALL
    SELECT idgen_internal.privilege_facts(a.attacl, a.attname)
    FROM columns a
    WHERE a.attacl IS NOT NULL;

    -- Each of these is compared by itself too, but that would not show one too many.
    RETURN QUERY
    SELECT format('policy %I', p.polname)
    FROM pg_policy p
    WHERE p.polrelid = rel
    UNION ALL
    SELECT format('rule %I', r.rulename)
    FROM pg_rewrite r
    WHERE r.ev_class = rel
    UNION ALL
    SELECT format('index %s', i.indexrelid::regclass)
    FROM pg_index i
    WHERE i.indrelid = rel
    UNION ALL
    SELECT format('trigger %I', t.tgname)
    FROM pg_trigger t
    WHERE t.tgrelid = rel
      AND NOT t.tgisinternal
      AND t.tgname NOT IN ('idgen_migration', 'idgen_partitioning')
    UNION ALL
    SELECT format('constraint %I', k.conname)
    FROM pg_constraint k
    WHERE k.conrelid = rel
      AND k.contype = 'c'
      AND k.conname <> 'idgen_first_partition';
END
$$;
COMMENT ON FUNCTION idgen_internal.relation_facts IS
    'the owner, privileges, row security, columns and parts of a relation';

CREATE OR REPLACE FUNCTION idgen_internal.index_facts(i pg_index)
RETURNS SETOF text
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN NEXT format('columns (%s)', idgen_internal.column_names(i.indrelid, i.indkey));
    RETURN NEXT format('unique %s, nulls equal %s', i.indisunique, i.indnullsnotdistinct);
    RETURN NEXT format('sort options %s', i.indoption);
    RETURN QUERY SELECT idgen_internal.tree_facts(concat(i.indexprs, i.indpred));

    RETURN QUERY
    SELECT format('key %s with operator class %s.%s and collation %s',
                  k.place, c.opcnamespace::regnamespace, idgen_internal.without_width(c.opcname),
                  k.collation_id::regcollation)
    FROM unnest(i.indclass::oid[], i.indcollation::oid[])
         WITH ORDINALITY k (class_id, collation_id, place)
    JOIN pg_opclass c ON c.oid = k.class_id;
END
$$;
COMMENT ON FUNCTION idgen_internal.index_facts IS 'what decides which rows an index holds equal';

CREATE OR REPLACE FUNCTION idgen_internal.object_facts(class oid, id oid)
RETURNS text[]
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    facts text[];
    tree text;
BEGIN
    CASE class::regclass
    WHEN 'pg_class'::regclass THEN
        SELECT ARRAY(SELECT idgen_internal.index_facts(i))
        INTO facts
        FROM pg_index i
        WHERE i.indexrelid = id;
        IF NOT FOUND THEN
            facts := ARRAY(SELECT idgen_internal.relation_facts(id));
            tree := (SELECT p.partexprs FROM pg_partitioned_table p WHERE p.partrelid = id);
        END IF;
    WHEN 'pg_constraint'::regclass THEN
        -- A foreign key is validated after the swap.
        SELECT ARRAY[format('columns (%s)', idgen_internal.column_names(k.conrelid, k.conkey)),
                     format('deferrable %s, deferred %s', k.condeferrable, k.condeferred),
                     format('valid %s', k.convalidated OR k.contype = 'f'),
                     format('target %s (%s)', k.confrelid::regclass,
                            idgen_internal.column_names(k.confrelid, k.confkey)),
                     format('actions %s %s %s', k.confupdtype, k.confdeltype, k.confmatchtype),
                     format('operators %s', idgen_internal.without_width(
                         (k.conpfeqop || k.conexclop)::regoperator[]::text))],
               k.conbin
        INTO facts, tree
        FROM pg_constraint k
        WHERE k.oid = id;
    WHEN 'pg_policy'::regclass THEN
        SELECT ARRAY[format('command %s, permissive %s', p.polcmd, p.polpermissive),
                     format('roles %s', p.polroles::regrole[])],
               concat(p.polqual, p.polwithcheck)
        INTO facts, tree
        FROM pg_policy p
        WHERE p.oid = id;
    WHEN 'pg_trigger'::regclass THEN
        SELECT ARRAY[format('function %s with %s', t.tgfoid::regprocedure, t.tgargs),
                     format('events %s, enabled %s', t.tgtype, t.tgenabled),
                     format('deferrable %s, deferred %s', t.tgdeferrable, t.tginitdeferred),
                     format('columns (%s)', idgen_internal.column_names(t.tgrelid, t.tgattr))],
               t.tgqual
        INTO facts, tree
        FROM pg_trigger t
        WHERE t.oid = id;
    WHEN 'pg_rewrite'::regclass THEN
        SELECT ARRAY[format('event %s, instead %s', r.ev_type, r.is_instead),
                     format('enabled %s', r.ev_enabled)],
               concat(r.ev_qual, r.ev_action)
        INTO facts, tree
        FROM pg_rewrite r
        WHERE r.oid = id;
    WHEN 'pg_proc'::regclass THEN
        SELECT ARRAY[format('owner %s, definer %s', f.proowner::regrole, f.prosecdef),
                     format('result %s', pg_get_function_result(f.oid)),
                     format('settings %s', f.proconfig)]
               || ARRAY(SELECT idgen_internal.privilege_facts(
                            coalesce(f.proacl, acldefault('f', f.proowner)))),
               concat(f.prosqlbody, f.proargdefaults)
        INTO facts, tree
        FROM pg_proc f
        WHERE f.oid = id;
    WHEN 'pg_publication_rel'::regclass THEN
        SELECT ARRAY[format('columns (%s)', idgen_internal.column_names(r.prrelid, r.prattrs))],
               r.prqual
        INTO facts, tree
        FROM pg_publication_rel r
        WHERE r.oid = id;
    WHEN 'pg_attrdef'::regclass THEN
        tree := (SELECT d.adbin FROM pg_attrdef d WHERE d.oid = id);
    WHEN 'pg_statistic_ext'::regclass THEN
        tree := (SELECT s.stxexprs FROM pg_statistic_ext s WHERE s.oid = id);
    END CASE;

    RETURN facts || ARRAY(SELECT idgen_internal.tree_facts(tree));
END
$$;
COMMENT ON FUNCTION idgen_internal.object_facts IS 'what an object must keep through a swap';

DO $$
BEGIN
    IF to_regtype('idgen_internal.description') IS NULL THEN
        CREATE TYPE idgen_internal.description AS (
            label text,
            type text,  -- these three find the object by its name
            names text[],
            arguments text[],
            facts text[]);
        COMMENT ON TYPE idgen_internal.description IS 'the name of an object, and its facts';
    END IF;
END
$$;

CREATE OR REPLACE FUNCTION idgen_internal.describe(objects idgen_internal.object[])
RETURNS idgen_internal.description[]
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN ARRAY(
        WITH addresses AS (
            SELECT o.label, o.classid, o.objid
            FROM unnest(objects) o
            UNION ALL
            SELECT o.label, r.tableoid, r.oid
            FROM unnest(objects) o
            JOIN pg_rewrite r ON (r.ev_class, r.rulename) = (o.objid, '_RETURN')
            WHERE o.kind IN ('view', 'materialized view')
        )
        SELECT (a.label, n.type, n.object_names, n.object_args,
                idgen_internal.object_facts(a.classid, a.objid))::idgen_internal.description
        FROM addresses a
        CROSS JOIN pg_identify_object_as_address(a.classid, a.objid, 0) n);
END
$$;
COMMENT ON FUNCTION idgen_internal.describe IS 'the facts of these objects as they are now';

CREATE OR REPLACE FUNCTION idgen_internal.check_descriptions(expected idgen_internal.description[])
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    d idgen_internal.description;
    facts text[];
    lost text[];
    gained text[];
BEGIN
    FOREACH d IN ARRAY expected LOOP
        -- This raises an error of its own if the object is missing.
        SELECT idgen_internal.object_facts(a.classid, a.objid)
        INTO facts
        FROM pg_get_object_address(d.type, d.names, d.arguments) a;
        CONTINUE WHEN facts @> d.facts AND facts <@ d.facts;

        lost := ARRAY(SELECT unnest(d.facts) EXCEPT SELECT unnest(facts) ORDER BY 1);
        gained := ARRAY(SELECT unnest(facts) EXCEPT SELECT unnest(d.facts) ORDER BY 1);
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('%s would change its meaning', d.label),
            DETAIL = concat_ws(' ',
                               'It would lose: ' || nullif(array_to_string(lost, '; '), '') || '.',
                               'It would gain: ' || nullif(array_to_string(gained, '; '), '')
                                   || '.'),
            HINT = 'Drop the object, and create it again afterwards.';
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.check_descriptions IS
    'fails unless the objects that now have these names have the same facts';
