--
-- Marking a finding as accepted
--

CREATE OR REPLACE FUNCTION idgen_internal.is_label_of(label text, typed text)
RETURNS boolean
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    ignored CONSTANT text := '[[:space:]"]';
    whole CONSTANT text := '.' || lower(regexp_replace(label, ignored, '', 'g'));
    ending CONSTANT text := '.' || lower(regexp_replace(typed, ignored, '', 'g'));
BEGIN
    RETURN ending IN (right(whole, length(ending)),
                      right(split_part(whole, '(', 1), length(ending)));
END
$$;
COMMENT ON FUNCTION idgen_internal.is_label_of IS
    'whether a name is an object''s, perhaps in another case or without its schema or arguments';

-- The object's later findings of other kinds still count.
CREATE OR REPLACE FUNCTION @extschema@.idgen_accept_finding(
    object text,
    problem text DEFAULT NULL,
    accept boolean DEFAULT true)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    everything CONSTANT idgen_internal.scope :=
        idgen_internal.new_scope(ARRAY(SELECT n.nspname FROM pg_namespace n), NULL, NULL);
    target record;
BEGIN
    IF object IS NULL OR accept IS NULL THEN
        RAISE null_value_not_allowed USING MESSAGE = 'object and accept must not be null';
    END IF;

    WITH kinds AS (
        SELECT f.classid, f.objid, f.objsubid, f.kind::text
        FROM idgen_internal.findings(everything) f
        WHERE f.kind <> 'not read'
          AND f.problem = coalesce(btrim(idgen_accept_finding.problem), f.problem)
        UNION
        SELECT * FROM idgen_internal.accepted_findings()
    ),
    objects AS (
        SELECT k.classid, k.objid, k.objsubid, label, array_agg(k.kind ORDER BY k.kind) AS kinds
        FROM kinds k
        CROSS JOIN idgen_internal.object_label(k.classid, k.objid, k.objsubid) label
        WHERE idgen_internal.is_label_of(label, object)
        GROUP BY k.classid, k.objid, k.objsubid, label
    )
    SELECT o.*, array_agg(o.label) OVER () AS labels
    INTO target
    FROM objects o
    ORDER BY o.label = object DESC
    LIMIT 1;

    IF NOT FOUND THEN
        RAISE undefined_object USING
            MESSAGE = format('idgen_check() has no such finding for "%s"', object),
            HINT = 'Give the object, and if you like the problem, as idgen_check() shows them.';
    ELSIF cardinality(target.labels) > 1 AND target.label <> object THEN
        RAISE ambiguous_column USING
            MESSAGE = format('object "%s" is ambiguous', object),
            DETAIL = format('It could mean %s.', idgen_internal.listing(target.labels));
    END IF;
    PERFORM idgen_internal.write_notes(target.classid, target.objid, target.objsubid, 'accept',
                                       CASE WHEN accept THEN target.kinds ELSE '{}' END);
END
$$;
COMMENT ON FUNCTION @extschema@.idgen_accept_finding(text, text, boolean) IS
    'keeps an object''s present findings out of idgen_check, or with accept => false lets them in';
