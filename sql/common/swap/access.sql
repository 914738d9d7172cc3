--
-- Giving a new object the owner, privileges and comments of the one that had its name
--

CREATE OR REPLACE FUNCTION idgen_internal.grantee_name(role oid)
RETURNS text
LANGUAGE sql STABLE STRICT PARALLEL SAFE
RETURN coalesce(nullif(role, 0)::regrole::text, 'PUBLIC');
COMMENT ON FUNCTION idgen_internal.grantee_name IS 'the name of a role in a grant or a policy';

-- The grants keep their order, which shows in a dump.
CREATE OR REPLACE FUNCTION idgen_internal.grant_statements(
    target text,
    acl aclitem[],
    column_name name DEFAULT NULL)
RETURNS SETOF text
LANGUAGE plpgsql STABLE PARALLEL SAFE ROWS 2
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    column_list CONSTANT text := ' (' || quote_ident(column_name) || ')';
BEGIN
    RETURN QUERY
    SELECT format('GRANT %s ON %s TO %s%s',
                  string_agg(concat(p.privilege_type, column_list), ', '),
                  target,
                  idgen_internal.grantee_name(p.grantee),
                  CASE WHEN p.is_grantable THEN ' WITH GRANT OPTION' END)
    FROM aclexplode(nullif(acl, '{}')) WITH ORDINALITY p
    GROUP BY p.grantee, p.is_grantable
    ORDER BY min(p.ordinality);
END
$$;
COMMENT ON FUNCTION idgen_internal.grant_statements IS
    'the statements that grant these privileges on an object or on its column';

-- "acl_kind" is as for acldefault().  Default privileges must not open a new object to more
-- roles than the old one, so all that they can have given is taken back first.
CREATE OR REPLACE FUNCTION idgen_internal.privilege_statements(
    target text,
    acl_kind "char",
    owner oid,
    acl aclitem[])
RETURNS SETOF text
LANGUAGE plpgsql STABLE PARALLEL SAFE ROWS 2
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    defaults CONSTANT pg_default_acl[] := ARRAY(
        SELECT d
        FROM pg_default_acl d
        WHERE lower(d.defaclobjtype::text) = acl_kind::text);
    owner_has_all CONSTANT aclitem := (acldefault(acl_kind, owner))[1];
    grantees text;
BEGIN
    IF acl IS NULL AND cardinality(defaults) = 0 THEN
        RETURN;
    END IF;

    WITH roles (name) AS (
        VALUES ('PUBLIC'), (idgen_internal.grantee_name(owner))
        UNION
        SELECT idgen_internal.grantee_name(p.grantee)
        FROM unnest(defaults) d
        CROSS JOIN aclexplode(nullif(d.defaclacl, '{}')) p
    )
    SELECT string_agg(r.name, ', ' ORDER BY r.name COLLATE "C")
    INTO grantees
    FROM roles r;

    RETURN NEXT format('REVOKE ALL ON %s FROM %s', target, grantees);
    acl := coalesce(acl, acldefault(acl_kind, owner));
    IF acl_kind <> 'f' AND acl[1] = owner_has_all THEN
        RETURN NEXT format('GRANT ALL ON %s TO %s', target, owner::regrole);
        acl := acl[2:];
    END IF;
    RETURN QUERY SELECT idgen_internal.grant_statements(target, acl);
END
$$;
COMMENT ON FUNCTION idgen_internal.privilege_statements IS
    'the statements that give a new object just these privileges';

CREATE OR REPLACE FUNCTION idgen_internal.comment_statements(class oid, id oid)
RETURNS SETOF text
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE ROWS 1
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN QUERY
    SELECT format('COMMENT ON %s %s IS %L',
                  CASE WHEN d.objsubid > 0 THEN 'COLUMN'
                       WHEN o.type = 'table constraint' THEN 'CONSTRAINT'
                       WHEN o.type = 'statistics object' THEN 'STATISTICS'
                       ELSE upper(o.type COLLATE "C") END,
                  o.identity,
                  d.description)
    FROM pg_description d
    CROSS JOIN pg_identify_object(d.classoid, d.objoid, d.objsubid) o
    WHERE (d.classoid, d.objoid) = (class, id)
    ORDER BY d.objsubid;
END
$$;
COMMENT ON FUNCTION idgen_internal.comment_statements IS
    'the statements that restore the comments on an object and on its columns';

CREATE OR REPLACE FUNCTION idgen_internal.access_statements(o idgen_internal.object)
RETURNS SETOF text
LANGUAGE plpgsql STABLE PARALLEL SAFE ROWS 2
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    routine CONSTANT text := 'ROUTINE ' || o.objid::regprocedure;
    c pg_class;
BEGIN
    CASE o.kind
    WHEN 'table', 'view', 'materialized view' THEN
        SELECT * INTO c FROM pg_class r WHERE r.oid = o.rel;
        IF o.kind <> 'table' THEN
            RETURN NEXT format('ALTER %s %s OWNER TO %s',
                               upper(o.kind::text COLLATE "C"), o.rel, o.owner::regrole);
        END IF;
        RETURN QUERY
        SELECT idgen_internal.privilege_statements(o.rel::text, 'r', o.owner, c.relacl);
        RETURN QUERY
        SELECT idgen_internal.grant_statements(o.rel::text, a.attacl, a.attname)
        FROM pg_attribute a
        WHERE a.attrelid = o.rel
          AND a.attacl IS NOT NULL
          AND NOT a.attisdropped;
        RETURN QUERY SELECT idgen_internal.comment_statements('pg_type'::regclass, c.reltype);
    WHEN 'sequence' THEN
        RETURN QUERY
        SELECT idgen_internal.privilege_statements('SEQUENCE ' || o.rel, 's', o.owner, s.relacl)
        FROM pg_class s
        WHERE s.oid = o.rel;
    WHEN 'function' THEN
        RETURN NEXT format('ALTER %s OWNER TO %s', routine, o.owner::regrole);
        RETURN QUERY
        SELECT idgen_internal.privilege_statements(routine, 'f', o.owner, f.proacl)
        FROM pg_proc f
        WHERE f.oid = o.objid;
    WHEN 'statistics' THEN
        RETURN QUERY
        SELECT format('ALTER STATISTICS %s.%I OWNER TO %s',
                      s.stxnamespace::regnamespace, s.stxname, s.stxowner::regrole)
        FROM pg_statistic_ext s
        WHERE s.oid = o.objid;
    ELSE
        NULL;
    END CASE;

    RETURN QUERY SELECT idgen_internal.comment_statements(o.classid, o.objid);
END
$$;
COMMENT ON FUNCTION idgen_internal.access_statements IS
    'the statements that restore the owner, the privileges and the comments of an object';

CREATE OR REPLACE FUNCTION idgen_internal.access_changes(o idgen_internal.object)
RETURNS SETOF idgen_internal.change
LANGUAGE plpgsql STABLE PARALLEL SAFE ROWS 2
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    statement text;
BEGIN
    FOR statement IN SELECT idgen_internal.access_statements(o) LOOP
        RETURN NEXT idgen_internal.caller_change('restore access', o, statement);
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.access_changes IS 'access_statements, in their phase';

CREATE OR REPLACE FUNCTION idgen_internal.revoke_from_others(rel regclass)
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    grantee oid;
BEGIN
    FOR grantee IN
        SELECT DISTINCT p.grantee
        FROM pg_class c
        CROSS JOIN aclexplode(nullif(c.relacl, '{}')) p
        WHERE c.oid = rel
          AND p.grantee <> c.relowner
    LOOP
        EXECUTE format('REVOKE ALL ON %s FROM %s CASCADE',
                       rel, idgen_internal.grantee_name(grantee));
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.revoke_from_others IS
    'leaves a working table to its owner, whatever default privileges gave';
