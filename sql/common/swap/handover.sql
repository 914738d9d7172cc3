--
-- Giving a successor the name, the settings and the sequences of its original
--

CREATE OR REPLACE FUNCTION idgen_internal.renaming_changes(
    o idgen_internal.object,
    successor regclass)
RETURNS SETOF idgen_internal.change
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    schema CONSTANT text := (pg_identify_object(o.classid, o.objid, 0)).schema;
    interim_name text := successor::text;
BEGIN
    IF o.kind IN ('index', 'statistics') THEN
        interim_name := format('%s.%I', schema, idgen_internal.interim_name(o, successor));
    END IF;

    RETURN NEXT idgen_internal.set_aside(o);
    RETURN NEXT idgen_internal.caller_change('rename new objects', o, format(
        'ALTER %s %s RENAME TO %I', upper(o.kind::text COLLATE "C"), interim_name, o.name));
END
$$;
COMMENT ON FUNCTION idgen_internal.renaming_changes IS
    'the changes that pass the name of a relation, or of its index or statistics, to a successor';

CREATE OR REPLACE FUNCTION idgen_internal.setting_changes(
    original idgen_internal.object,
    successor regclass)
RETURNS SETOF idgen_internal.change
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    c CONSTANT pg_class := (SELECT r FROM pg_class r WHERE r.oid = original.rel);
    identity_index name;
    cluster_index name;
    actions text[];
BEGIN
    SELECT min(x.relname) FILTER (WHERE i.indisreplident),
           min(x.relname) FILTER (WHERE i.indisclustered)
    INTO identity_index, cluster_index
    FROM pg_index i
    JOIN pg_class x ON x.oid = i.indexrelid
    WHERE i.indrelid = original.rel;

    IF original.kind = 'table' THEN
        actions := ARRAY[
            CASE WHEN c.relrowsecurity THEN 'ENABLE' ELSE 'DISABLE' END || ' ROW LEVEL SECURITY',
            CASE WHEN c.relforcerowsecurity THEN 'FORCE ROW LEVEL SECURITY' END,
            'REPLICA IDENTITY ' || CASE c.relreplident
                                   WHEN 'f' THEN 'FULL'
                                   WHEN 'n' THEN 'NOTHING'
                                   WHEN 'i' THEN 'USING INDEX ' || quote_ident(identity_index) END];
    END IF;
    IF (SELECT s.relkind <> 'p' FROM pg_class s WHERE s.oid = successor) THEN
        actions := actions || ('CLUSTER ON ' || quote_ident(cluster_index));
    END IF;

    IF array_to_string(actions, ', ') <> '' THEN
        RETURN NEXT idgen_internal.caller_change('restore settings', original, format(
            'ALTER TABLE ONLY %s %s', original.rel, array_to_string(actions, ', ')));
    END IF;
END
$$;
COMMENT ON FUNCTION idgen_internal.setting_changes IS
    'the changes that restore row security, the replica identity and the clustering index';

-- A limit that is the type's own is left out, so that it grows with the column.
CREATE OR REPLACE FUNCTION idgen_internal.identity_options(s pg_sequence)
RETURNS text
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    bits_per_byte CONSTANT int := 8;
    bits CONSTANT int := (SELECT t.typlen * bits_per_byte FROM pg_type t WHERE t.oid = s.seqtypid);
    lowest CONSTANT bigint := -1::bigint << (bits - 1);
    highest CONSTANT bigint := ~lowest;
BEGIN
    RETURN concat_ws(
        ' ',
        'SEQUENCE NAME ' || s.seqrelid::regclass,
        'START ' || s.seqstart,
        'INCREMENT ' || s.seqincrement,
        CASE WHEN s.seqincrement > 0 OR s.seqmin <> lowest THEN 'MINVALUE ' || s.seqmin END,
        CASE WHEN s.seqincrement < 0 OR s.seqmax <> highest THEN 'MAXVALUE ' || s.seqmax END,
        'CACHE ' || s.seqcache,
        CASE WHEN s.seqcycle THEN 'CYCLE' END);
END
$$;
COMMENT ON FUNCTION idgen_internal.identity_options IS 'the options of an identity''s sequence';

CREATE OR REPLACE FUNCTION idgen_internal.owned_sequences(rel regclass)
RETURNS TABLE (seq regclass, column_name name, identity "char")  -- identity is empty for a serial
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE ROWS 1
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN QUERY
    SELECT s.seqrelid::regclass, a.attname, CASE d.deptype WHEN 'i' THEN a.attidentity ELSE '' END
    FROM pg_depend d
    JOIN pg_sequence s ON s.seqrelid = d.objid
    JOIN pg_attribute a ON (a.attrelid, a.attnum) = (d.refobjid, d.refobjsubid)
    WHERE d.classid = 'pg_class'::regclass
      AND (d.refclassid, d.refobjid) = ('pg_class'::regclass, rel);
END
$$;
COMMENT ON FUNCTION idgen_internal.owned_sequences IS 'the sequences that go with a table';

-- An identity's sequence cannot change tables, so a new one takes its name and its value.
CREATE OR REPLACE FUNCTION idgen_internal.sequence_changes(rel regclass)
RETURNS SETOF idgen_internal.change
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    owned record;
    seq idgen_internal.object;
BEGIN
    FOR owned IN
        SELECT o.*, idgen_internal.identity_options(s) AS options, c.relpersistence
        FROM idgen_internal.owned_sequences(rel) o
        JOIN pg_sequence s ON s.seqrelid = o.seq
        JOIN pg_class c ON c.oid = o.seq
    LOOP
        seq := idgen_internal.relation_object(owned.seq);
        IF owned.identity = '' THEN
            RETURN NEXT idgen_internal.caller_change('hand over sequences', seq, format(
                'ALTER SEQUENCE %s OWNED BY %s.%I', seq.rel, rel, owned.column_name));
            CONTINUE;
        END IF;

        RETURN NEXT idgen_internal.set_aside(seq);
        RETURN NEXT idgen_internal.caller_change('hand over sequences', seq, format(
            'ALTER TABLE %s ALTER COLUMN %I ADD GENERATED %s AS IDENTITY (%s)',
            rel, owned.column_name,
            CASE owned.identity WHEN 'a' THEN 'ALWAYS' ELSE 'BY DEFAULT' END, owned.options));
        RETURN NEXT idgen_internal.caller_change('hand over sequences', seq, format(
            'ALTER SEQUENCE %s SET %s',
            seq.rel, CASE owned.relpersistence WHEN 'u' THEN 'UNLOGGED' ELSE 'LOGGED' END));
        RETURN NEXT idgen_internal.caller_change('hand over sequences', seq, format(
            'SELECT setval(%L, last_value, is_called) FROM %s.idgen_old_%s',
            seq.rel, seq.schema::regnamespace, seq.objid));
        RETURN QUERY SELECT * FROM idgen_internal.access_changes(seq);
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.sequence_changes IS
    'the changes that give the sequences of a table to its successor';

CREATE OR REPLACE FUNCTION idgen_internal.handover_changes(rel regclass, successor regclass)
RETURNS SETOF idgen_internal.change
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    original CONSTANT idgen_internal.object := idgen_internal.relation_object(rel);
BEGIN
    RETURN QUERY SELECT * FROM idgen_internal.renaming_changes(original, successor);
    RETURN QUERY SELECT * FROM idgen_internal.sequence_changes(rel);
    RETURN QUERY SELECT * FROM idgen_internal.setting_changes(original, successor);
    RETURN QUERY SELECT * FROM idgen_internal.access_changes(original);
END
$$;
COMMENT ON FUNCTION idgen_internal.handover_changes IS
    'the changes that put a successor in the place of a relation';
