--
-- IDs in JSON
--

-- Cuts the document's text into numbers and what lies between them, which takes
-- one pass at any depth.  jsonb prints no exponents.
--
-- A double holds some integers past 2^53 - 1 exactly, but JavaScript prints even
-- those rounded, and a field should not change its type from one ID to the next.
CREATE OR REPLACE FUNCTION @extschema@.idgen_json(document jsonb) RETURNS jsonb
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN string_agg(
        CASE WHEN length(piece) < 16 OR piece !~ '^-?[0-9]+([.]0+)?$' THEN piece
             WHEN abs(piece::numeric) <= 9007199254740991 THEN piece
             ELSE '"' || split_part(piece, '.', 1) || '"'
        END, '' ORDER BY place)::jsonb
    FROM regexp_matches(document::text COLLATE "C", $re$[-0-9.]+|(?:[^-0-9"]|"(?:[^"\\]|\\.)*")+$re$, 'g')
             WITH ORDINALITY AS matches (match, place),
         LATERAL (SELECT match[1]) AS pieces (piece);
END
$$;
COMMENT ON FUNCTION @extschema@.idgen_json(jsonb) IS 'the same document, with the integers that are too large for a double as strings';
