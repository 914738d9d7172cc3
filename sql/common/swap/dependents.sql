--
-- Taking dependent objects off their tables, and putting them back
--
-- The swap and the locking plan both draw on this list.  They differ in how a view or a
-- function makes way.  ALTER TABLE needs it gone, so the plan drops it.  The swap renames it,
-- since a materialized view may need it for a while yet.
--

CREATE OR REPLACE FUNCTION idgen_internal.sql_name(o idgen_internal.object)
RETURNS text
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN format('%s %s',
                  CASE o.kind WHEN 'function' THEN 'ROUTINE'
                              ELSE upper(o.kind::text COLLATE "C") END,
                  (pg_identify_object(o.classid, o.objid, 0)).identity);
END
$$;
COMMENT ON FUNCTION idgen_internal.sql_name IS 'an object as ALTER and DROP name it';

CREATE OR REPLACE FUNCTION idgen_internal.set_aside(o idgen_internal.object)
RETURNS idgen_internal.change
LANGUAGE sql STABLE PARALLEL SAFE
RETURN idgen_internal.caller_change('rename old objects', o, format(
    'ALTER %s RENAME TO idgen_old_%s', idgen_internal.sql_name(o), o.objid));
COMMENT ON FUNCTION idgen_internal.set_aside IS 'the change that frees the name of an object';

CREATE OR REPLACE FUNCTION idgen_internal.policy_clauses(
    p pg_policy,
    path text DEFAULT 'pg_catalog, pg_temp')
RETURNS text
LANGUAGE sql STABLE PARALLEL UNSAFE
RETURN concat(
    ' USING (' || idgen_internal.expression_text(p.polqual, p.polrelid, path) || ')',
    ' WITH CHECK (' || idgen_internal.expression_text(p.polwithcheck, p.polrelid, path) || ')');
COMMENT ON FUNCTION idgen_internal.policy_clauses IS 'the USING and WITH CHECK clauses of a policy';

CREATE OR REPLACE FUNCTION idgen_internal.materialized_view_statement(
    original idgen_internal.object,
    name text)
RETURNS text
LANGUAGE sql STABLE PARALLEL UNSAFE
RETURN idgen_internal.in_tablespace_of(original.rel, format(
    E'CREATE MATERIALIZED VIEW %s%s AS\n%s\nWITH NO DATA',
    name, idgen_internal.storage_clauses(original.rel), idgen_internal.definition(original)));
COMMENT ON FUNCTION idgen_internal.materialized_view_statement IS
    'the statement that creates the like of a materialized view, with no data';

CREATE OR REPLACE FUNCTION idgen_internal.create_statement(o idgen_internal.object)
RETURNS text
LANGUAGE plpgsql STABLE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    CASE o.kind
    WHEN 'view' THEN
        RETURN format(E'CREATE %sVIEW %s%s AS\n%s',
                      CASE WHEN o.action = 'replace' THEN 'OR REPLACE ' END,
                      o.rel, idgen_internal.storage_clauses(o.rel), idgen_internal.definition(o));
    WHEN 'materialized view' THEN
        RETURN idgen_internal.materialized_view_statement(o, o.rel::text);
    WHEN 'function', 'trigger', 'rule' THEN
        RETURN rtrim(idgen_internal.definition(o), E'\n');
    WHEN 'constraint' THEN
        RETURN format('ALTER TABLE %s ADD CONSTRAINT %I %s',
                      o.rel, o.name, idgen_internal.definition(o));
    WHEN 'default' THEN
        RETURN (SELECT format('ALTER TABLE ONLY %s ALTER COLUMN %I SET DEFAULT %s', o.rel, o.name,
                              idgen_internal.expression_text(d.adbin, d.adrelid, o.path))
                FROM pg_attrdef d
                WHERE d.oid = o.objid);
    WHEN 'policy' THEN
        RETURN (SELECT format('CREATE POLICY %I ON %s AS %s FOR %s TO %s%s', o.name, o.rel,
                              CASE WHEN p.polpermissive THEN 'PERMISSIVE' ELSE 'RESTRICTIVE' END,
                              CASE p.polcmd WHEN 'r' THEN 'SELECT'
                                            WHEN 'a' THEN 'INSERT'
                                            WHEN 'w' THEN 'UPDATE'
                                            WHEN 'd' THEN 'DELETE'
                                            ELSE 'ALL' END,
                              (SELECT string_agg(idgen_internal.grantee_name(role), ', ')
                               FROM unnest(p.polroles) role),
                              idgen_internal.policy_clauses(p, o.path))
                FROM pg_policy p
                WHERE p.oid = o.objid);
    WHEN 'publication' THEN
        RETURN (SELECT format('ALTER PUBLICATION %I ADD TABLE ONLY %s%s%s', o.name, o.rel,
                              ' (' || idgen_internal.column_names(o.rel, r.prattrs) || ')',
                              ' WHERE (' || idgen_internal.expression_text(r.prqual, o.rel, o.path)
                                  || ')')
                FROM pg_publication_rel r
                WHERE r.oid = o.objid);
    ELSE
        RAISE internal_error USING MESSAGE = format('%s has no statement of its own', o.label);
    END CASE;
END
$$;
COMMENT ON FUNCTION idgen_internal.create_statement IS
    'the statement that defines an object as it is now';

-- A trigger on a partition takes its state from its parent's, unless it was set apart.
CREATE OR REPLACE FUNCTION idgen_internal.firing_statement(o idgen_internal.object)
RETURNS text
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    state "char";
BEGIN
    IF o.kind = 'trigger' THEN
        SELECT nullif(t.tgenabled, coalesce(parent.tgenabled, 'O'))
        INTO state
        FROM pg_trigger t
        LEFT JOIN pg_trigger parent ON parent.oid = t.tgparentid
        WHERE t.oid = o.objid;
    ELSIF o.kind = 'rule' THEN
        SELECT nullif(r.ev_enabled, 'O')
        INTO state
        FROM pg_rewrite r
        WHERE r.oid = o.objid;
    END IF;

    IF state IS NULL THEN
        RETURN NULL;
    END IF;
    RETURN format('ALTER TABLE %s %s %s %I', o.rel,
                  CASE state WHEN 'D' THEN 'DISABLE'
                             WHEN 'A' THEN 'ENABLE ALWAYS'
                             WHEN 'R' THEN 'ENABLE REPLICA'
                             ELSE 'ENABLE' END,
                  upper(o.kind::text COLLATE "C"), o.name);
END
$$;
COMMENT ON FUNCTION idgen_internal.firing_statement IS
    'the statement that restores when a trigger or a rule fires; null if none is needed';

CREATE OR REPLACE FUNCTION idgen_internal.removal(o idgen_internal.object, is_swap boolean)
RETURNS idgen_internal.change
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    statement text;
BEGIN
    CASE o.kind
    WHEN 'view', 'materialized view', 'function', 'index', 'statistics' THEN
        IF is_swap THEN
            RETURN idgen_internal.set_aside(o);
        END IF;
        RETURN idgen_internal.caller_change('drop views and functions', o,
                                            'DROP ' || idgen_internal.sql_name(o));
    WHEN 'policy', 'trigger', 'rule' THEN
        statement := format('DROP %s %I ON %s', upper(o.kind::text COLLATE "C"), o.name, o.rel);
    WHEN 'constraint' THEN
        statement := format('ALTER TABLE %s DROP CONSTRAINT %I', o.rel, o.name);
    WHEN 'default' THEN
        -- A swap sets a default over the old one, and a first partition keeps its own.
        IF NOT is_swap THEN
            statement := format('ALTER TABLE ONLY %s ALTER COLUMN %I DROP DEFAULT', o.rel, o.name);
        END IF;
    WHEN 'publication' THEN
        statement := format('ALTER PUBLICATION %I DROP TABLE ONLY %s', o.name, o.rel);
    END CASE;
    RETURN idgen_internal.caller_change('drop parts', o, statement);
END
$$;
COMMENT ON FUNCTION idgen_internal.removal IS 'the change that takes an object out of the way';

-- A body in quotes depends on nothing, and the function keeps its own dependents.
CREATE OR REPLACE FUNCTION idgen_internal.empty_body(f idgen_internal.object)
RETURNS idgen_internal.change
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    result CONSTANT text := pg_get_function_result(f.objid);
BEGIN
    RETURN idgen_internal.owner_change('drop parts', f, format(
        'CREATE OR REPLACE %s %s.%I(%s)%s LANGUAGE sql AS %L',
        CASE WHEN result IS NULL THEN 'PROCEDURE' ELSE 'FUNCTION' END,
        f.schema::regnamespace, f.name, pg_get_function_arguments(f.objid),
        ' RETURNS ' || result, ''));
END
$$;
COMMENT ON FUNCTION idgen_internal.empty_body IS
    'the change that frees what a function with a standard body reads';

CREATE OR REPLACE FUNCTION idgen_internal.creation(o idgen_internal.object)
RETURNS SETOF idgen_internal.change
LANGUAGE plpgsql STABLE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    CASE o.kind
    WHEN 'view', 'materialized view', 'function' THEN
        RETURN NEXT idgen_internal.owner_change('create views and functions', o,
                                                idgen_internal.create_statement(o));
    WHEN 'index', 'statistics' THEN
        RETURN QUERY SELECT * FROM idgen_internal.index_changes('create parts', o, o.rel, o.name);
    WHEN 'publication' THEN
        -- This takes the rights of two owners, and a row filter can call no user's function.
        RETURN NEXT idgen_internal.caller_change('restore access', o,
                                                 idgen_internal.create_statement(o));
    ELSE
        RETURN NEXT idgen_internal.owner_change('create parts', o,
                                                idgen_internal.create_statement(o));
    END CASE;

    IF o.kind = 'materialized view' THEN
        RETURN NEXT idgen_internal.caller_change(
            'restore settings', o, idgen_internal.column_settings(o.rel, o.rel::text));
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.creation IS 'the changes that define an object again';

-- Foreign keys and postponed materialized views are left to the swap.
CREATE OR REPLACE FUNCTION idgen_internal.dependent_changes(
    objects idgen_internal.object[],
    is_swap boolean)
RETURNS SETOF idgen_internal.change
LANGUAGE plpgsql STABLE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    o idgen_internal.object;
    removals idgen_internal.change[] := ARRAY[]::idgen_internal.change[];
BEGIN
    FOREACH o IN ARRAY objects LOOP
        CONTINUE WHEN o.action NOT IN ('replace', 'recreate') OR o.kind = 'foreign key';

        IF o.action = 'replace' THEN
            IF NOT is_swap THEN
                RETURN NEXT idgen_internal.empty_body(o);
            END IF;
            RETURN QUERY SELECT * FROM idgen_internal.creation(o);
            CONTINUE;
        END IF;

        IF NOT o.is_inherited THEN
            removals := removals || idgen_internal.removal(o, is_swap);
            RETURN QUERY SELECT * FROM idgen_internal.creation(o);
        END IF;
        RETURN NEXT idgen_internal.caller_change('restore settings', o,
                                                 idgen_internal.firing_statement(o));
        RETURN QUERY SELECT * FROM idgen_internal.access_changes(o);
    END LOOP;

    FOR i IN REVERSE cardinality(removals) .. 1 LOOP
        RETURN NEXT removals[i];
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.dependent_changes IS
    'the changes that take affected objects out of the way, and bring them back';
