--
-- Notes in the comments of a user's objects.  No other file reads or writes them.
--
-- A note is one line of a comment, so it follows its object through a rename, a swap and a dump,
-- and only the object's owner can write it.  There are two kinds:
--
--   idgen accept narrow column   on an object whose finding of that kind is accepted
--   idgen key {"position": 1}    on a primary key: what one of its columns was before idgen
--
-- The second is not on the column, since ORMs copy a column's comment into their schema files.
--

CREATE OR REPLACE FUNCTION idgen_internal.notes_in(comment text, topic text)
RETURNS SETOF text
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE ROWS 1
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT note[1]
    FROM regexp_matches(comment, '^idgen ' || topic || ' (.*[^[:space:]])', 'gn') note
$$;
COMMENT ON FUNCTION idgen_internal.notes_in IS 'the notes of a comment that are on one topic';

CREATE OR REPLACE FUNCTION idgen_internal.write_notes(
    class regclass,
    id oid,
    column_number int,
    topic text,
    notes text[])
RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    object_type CONSTANT text := CASE
        WHEN column_number > 0 THEN 'COLUMN'
        WHEN class = 'pg_constraint'::regclass THEN 'CONSTRAINT'
        ELSE (pg_identify_object(class, id, column_number)).type END;
    other_lines CONSTANT text[] := ARRAY(
        SELECT line
        FROM pg_description d
        CROSS JOIN string_to_table(d.description, E'\n') line
        WHERE (d.classoid, d.objoid, d.objsubid) = (class, id, column_number)
          AND NOT starts_with(line, format('idgen %s ', topic)));
    own_lines CONSTANT text[] := ARRAY(SELECT format('idgen %s %s', topic, unnest(notes)));
BEGIN
    EXECUTE format('COMMENT ON %s %s IS %L',
                   object_type, (pg_identify_object(class, id, column_number)).identity,
                   array_to_string(other_lines || own_lines, E'\n'));
END
$$;
COMMENT ON FUNCTION idgen_internal.write_notes IS
    'replaces an object''s notes on one topic, and keeps the rest of its comment';

CREATE OR REPLACE FUNCTION idgen_internal.forget_notes()
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    note record;
BEGIN
    FOR note IN
        SELECT d.classoid, d.objoid, d.objsubid, topic
        FROM pg_description d
        CROSS JOIN unnest(ARRAY['accept', 'key']) topic
        WHERE EXISTS (SELECT FROM idgen_internal.notes_in(d.description, topic))
    LOOP
        BEGIN
            PERFORM idgen_internal.write_notes(note.classoid, note.objoid, note.objsubid,
                                               note.topic, '{}');
        EXCEPTION WHEN insufficient_privilege THEN
            RAISE WARNING 'only its owner can take idgen''s line out of the comment on %',
                          pg_describe_object(note.classoid, note.objoid, note.objsubid);
        END;
    END LOOP;
END
$$;
COMMENT ON FUNCTION idgen_internal.forget_notes IS
    'takes all notes out of the comments that the current role may write';

CREATE OR REPLACE FUNCTION idgen_internal.accepted_findings()
RETURNS TABLE (classid oid, objid oid, objsubid int, kind text)
LANGUAGE sql STABLE PARALLEL SAFE ROWS 10
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT d.classoid, d.objoid, d.objsubid, kind
    FROM pg_description d
    CROSS JOIN idgen_internal.notes_in(d.description, 'accept') kind
    WHERE strpos(d.description, 'idgen accept ') > 0
$$;
COMMENT ON FUNCTION idgen_internal.accepted_findings IS 'the findings that users have accepted';

CREATE OR REPLACE FUNCTION idgen_internal.key_records(primary_key oid)
RETURNS SETOF idgen_internal.key_record
LANGUAGE plpgsql STABLE STRICT PARALLEL UNSAFE ROWS 1
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN QUERY
    SELECT r.*
    FROM idgen_internal.notes_in(obj_description(primary_key, 'pg_constraint'), 'key') note
    CROSS JOIN jsonb_populate_record(NULL::idgen_internal.key_record, note::jsonb) r;
EXCEPTION WHEN data_exception THEN
    -- A note that was damaged by hand is as good as none.
    RETURN;
END
$$;
COMMENT ON FUNCTION idgen_internal.key_records IS 'the records of a primary key''s columns';

CREATE OR REPLACE FUNCTION idgen_internal.place_in_primary_key(
    rel regclass,
    column_name name,
    OUT primary_key oid,
    OUT place int)
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    SELECT k.oid, array_position(k.conkey, a.attnum)
    INTO primary_key, place
    FROM pg_constraint k
    JOIN pg_attribute a ON a.attrelid = k.conrelid AND a.attnum = ANY (k.conkey)
    WHERE (k.conrelid, k.contype) = (rel, 'p')
      AND a.attname = column_name;
END
$$;
COMMENT ON FUNCTION idgen_internal.place_in_primary_key IS
    'where a column stands in its table''s primary key; nulls if it is no part of one';

CREATE OR REPLACE FUNCTION idgen_internal.key_record_of(rel regclass, column_name name)
RETURNS idgen_internal.key_record
LANGUAGE plpgsql STABLE STRICT PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    result idgen_internal.key_record;
BEGIN
    SELECT r.*
    INTO result
    FROM idgen_internal.place_in_primary_key(rel, column_name) k
    JOIN idgen_internal.key_records(k.primary_key) r ON r.position = k.place;
    RETURN result;
END
$$;
COMMENT ON FUNCTION idgen_internal.key_record_of IS
    'what a key was before idgen; nulls if that is not on record';

CREATE OR REPLACE FUNCTION idgen_internal.save_key_record(
    rel regclass,
    column_name name,
    new idgen_internal.key_record)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    primary_key oid;
    notes text[];
BEGIN
    SELECT k.primary_key, k.place
    INTO primary_key, new.position
    FROM idgen_internal.place_in_primary_key(rel, column_name) k;

    notes := ARRAY(
        SELECT jsonb_strip_nulls(to_jsonb(r))::text
        FROM idgen_internal.key_records(primary_key) r
        WHERE r.position <> new.position);
    PERFORM idgen_internal.write_notes('pg_constraint', primary_key, 0, 'key',
                                       notes || jsonb_strip_nulls(to_jsonb(new))::text);
END
$$;
COMMENT ON FUNCTION idgen_internal.save_key_record IS
    'records what a column of a primary key was; does nothing for another column';
