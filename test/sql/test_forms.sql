CREATE SCHEMA forms;
CREATE EXTENSION idgen SCHEMA forms;
SET search_path = forms;
\set key '''\\x000102030405060708090a0b0c0d0e0f''::bytea'

CREATE FUNCTION pg_temp.outcome(function text, input text, key bytea) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    detail text;
BEGIN
    CASE function
        WHEN 'to_text' THEN RETURN idgen_to_text(input::bigint);
        WHEN 'from_text' THEN RETURN idgen_from_text(input);
        WHEN 'hide' THEN RETURN idgen_hide(input::bigint, key);
        WHEN 'reveal' THEN RETURN idgen_reveal(input, key);
    END CASE;
EXCEPTION WHEN invalid_text_representation OR invalid_parameter_value THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL;
    RETURN format('error %s: %s: %s', SQLSTATE, SQLERRM, detail);
END
$$;

-- The vectors that every implementation shares
CREATE TEMP TABLE vectors (function text, input text, key text, result text);
\copy vectors FROM 'test/support/data/forms.tsv' (HEADER, ENCODING 'UTF8')
SELECT function, count(*),
       count(*) FILTER (WHERE split_part(pg_temp.outcome(function, input, decode(key, 'hex')), ' ', 1) = result) AS right
FROM vectors GROUP BY 1 ORDER BY 1;

-- The white space that bigint takes around its text
SELECT idgen_from_text(E'\t\x0b\f01221H8Q1MMZR\r\n') = E'\t\x0b\f38352658567418872\r\n'::bigint AS same;

-- Errors name their cause, and never hold the key, even if the arguments are swapped
\pset format unaligned
SELECT pg_temp.outcome(function, input, key)
FROM (VALUES ('from_text', '01221H8Q1MMZ', NULL), ('from_text', '01221H8Q1MMZU', NULL),
             ('from_text', 'G000000000000', NULL), ('from_text', repeat('0', 100000), NULL),
             ('hide', '1', 'fifteen bytes..'::bytea), ('reveal', 'a secret of some length', '01221H8Q1MMZR')) v (function, input, key);
\pset format aligned
SELECT idgen_to_text(NULL), idgen_from_text(NULL), idgen_hide(1, NULL), idgen_reveal(NULL, :key), idgen_json(NULL);

-- Round trips over all of bigint, with a key that changes from row to row
SELECT count(*), bool_and(idgen_from_text(idgen_to_text(id)) = id) AS text,
       bool_and(idgen_reveal(idgen_hide(id, key), key) = id) AS hidden,
       count(DISTINCT idgen_hide(1, key)) AS keys
FROM (SELECT ('x' || md5(n::text))::bit(64)::bigint >> (n % 64), decode(repeat(md5((n % 3)::text), 1 + n % 2), 'hex')
      FROM generate_series(1, 2000) n) s (id, key);

-- The text form sorts like the ID.  The hidden forms of neighbours rise as often
-- as they fall, and differ in half of their bits.
CREATE TEMP TABLE orders (id bigint PRIMARY KEY);
INSERT INTO orders SELECT 924227190371913728 + n FROM generate_series(0, 2000) n;
ANALYZE orders;
SELECT bool_and(idgen_to_text(id) COLLATE "C" < idgen_to_text(id + 1)) AS text_rises,
       round(avg((idgen_hide(id, :key) COLLATE "C" < idgen_hide(id + 1, :key))::int), 1) AS hidden_rises,
       round(avg(bit_count((idgen_from_text(idgen_hide(id, :key)) # idgen_from_text(idgen_hide(id + 1, :key)))::bit(64)))) AS bits
FROM orders;

-- A look-up uses the index, also in a generic plan
CREATE FUNCTION pg_temp.plan_of(statement text) RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY EXECUTE 'EXPLAIN (COSTS OFF) ' || statement;
END
$$;
SET plan_cache_mode = force_generic_plan;
PREPARE find (text, bytea) AS SELECT id FROM orders WHERE id = idgen_reveal($1, $2);
SELECT pg_temp.plan_of('EXECUTE find (NULL, NULL)') LIMIT 1;
EXECUTE find (idgen_hide(924227190371913729, :key), :key);
EXECUTE find ('0000000000000', :key);
RESET plan_cache_mode;

-- JSON: only integers past 2^53 - 1 change, at any depth
\pset format unaligned
SELECT idgen_json(document::jsonb) FROM (VALUES
    ('924227190371913728'), ('null'), ('[]'), ('{}'), ('""'),
    ('[9007199254740991, 9007199254740992, -9007199254740991, -9007199254740992, 1e20]'),
    ('[0.12345678901234567890, 92422719037191372.5, 924227190371913728.00, 1.50, -0.5, true]'),
    ('{"924227190371913728": "924227190371913728", "a": {"b": [[{"c": 924227190371913729}], null]}}'),
    ('["\" 924227190371913728", "\\", 924227190371913728, "\\\" 924227190371913728\n", "1.5.-"]')) v (document);
\pset format aligned
SELECT idgen_json((repeat('[', 1000) || '924227190371913728' || repeat(']', 1000))::jsonb) =
       (repeat('[', 1000) || '"924227190371913728"' || repeat(']', 1000))::jsonb AS deep;
SELECT idgen_json(jsonb_agg(orders ORDER BY id)) = jsonb_agg(jsonb_build_object('id', id::text) ORDER BY id) AS wide FROM orders;

DROP EXTENSION idgen;
DROP SCHEMA forms;
