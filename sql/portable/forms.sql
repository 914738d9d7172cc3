--
-- The public forms of an ID, with the same results and errors as in C.
-- src/forms/base32.c and feistel.c are the specification.
--

CREATE OR REPLACE FUNCTION idgen_internal.base32_encode(value bigint) RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    digits constant text := '0123456789ABCDEFGHJKMNPQRSTVWXYZ';
    -- The first digit has four bits; the mask drops the copies of the sign.
    form text := substr(digits, (value >> 60 & 15)::int + 1, 1);
BEGIN
    FOR shift IN REVERSE 55 .. 0 BY 5 LOOP
        form := form || substr(digits, (value >> shift & 31)::int + 1, 1);
    END LOOP;
    RETURN form;
END
$$;
COMMENT ON FUNCTION idgen_internal.base32_encode(bigint) IS '64 bits in Crockford''s base 32';

CREATE OR REPLACE FUNCTION idgen_internal.base32_decode(form text) RETURNS bigint
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    digits constant text COLLATE "C" := '0123456789ABCDEFGHJKMNPQRSTVWXYZ';
    -- In the C collation, upper() turns no other letter into one of ASCII.
    plain constant text COLLATE "C" := translate(upper(btrim(form, E' \t\n\x0b\f\r') COLLATE "C"), 'OIL-', '011');
    broken_rule constant text := CASE
        WHEN ltrim(plain, digits) <> '' THEN 'must hold only digits, hyphens and letters other than U'
        WHEN length(plain) <> 13 THEN 'must have 13 characters, not counting hyphens'
        WHEN plain >= 'G' THEN 'must start with a digit or a letter from A to F'
    END;
    value bigint := 0;
BEGIN
    IF broken_rule IS NOT NULL THEN
        RAISE invalid_text_representation USING
            MESSAGE = format('invalid text form of an ID: "%s"', left(form, 40)),
            DETAIL = format('It %s.', broken_rule);
    END IF;
    FOR place IN 1 .. 13 LOOP
        value := value << 5 | (strpos(digits, substr(plain, place, 1)) - 1);
    END LOOP;
    RETURN value;
END
$$;
COMMENT ON FUNCTION idgen_internal.base32_decode(text) IS 'the 64 bits in a text of Crockford''s base 32';

CREATE OR REPLACE FUNCTION idgen_internal.feistel_key(key bytea) RETURNS bytea
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF length(key) < 16 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'key is too short',
            DETAIL = format('It has %s bytes, and must have at least 16.', length(key));
    END IF;
    RETURN sha256('idgen_hide'::bytea || key);
END
$$;
COMMENT ON FUNCTION idgen_internal.feistel_key(bytea) IS 'checks a key of idgen_hide, and returns its digest';

-- Even rounds change the high half and odd rounds the low one.  Each round
-- undoes itself, so running them backwards decrypts.
CREATE OR REPLACE FUNCTION idgen_internal.feistel(digest bytea, value bigint, rounds int[]) RETURNS bigint
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    round int;
    source_shift int;
    hash bytea;
BEGIN
    FOREACH round IN ARRAY rounds LOOP
        source_shift := round % 2 * 32;
        hash := sha256(digest || int4send(round) || int4send((value >> source_shift)::bit(32)::int));
        value := value # (('x' || encode(hash, 'hex'))::bit(32)::bigint << (32 - source_shift));
    END LOOP;
    RETURN value;
END
$$;
COMMENT ON FUNCTION idgen_internal.feistel(bytea, bigint, int[]) IS 'runs these rounds of the permutation behind idgen_hide';

CREATE OR REPLACE FUNCTION @extschema@.idgen_to_text(id bigint) RETURNS text
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN idgen_internal.base32_encode(id);
COMMENT ON FUNCTION @extschema@.idgen_to_text(bigint) IS 'an ID as 13 characters that sort like it';

CREATE OR REPLACE FUNCTION @extschema@.idgen_from_text(form text) RETURNS bigint
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN idgen_internal.base32_decode(form);
COMMENT ON FUNCTION @extschema@.idgen_from_text(text) IS 'the ID that idgen_to_text gave this text for';

CREATE OR REPLACE FUNCTION @extschema@.idgen_hide(id bigint, key bytea) RETURNS text
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN idgen_internal.base32_encode(
    idgen_internal.feistel(idgen_internal.feistel_key(key), id, ARRAY[0, 1, 2, 3, 4, 5, 6, 7]));
COMMENT ON FUNCTION @extschema@.idgen_hide(bigint, bytea) IS 'an ID as 13 characters that show neither time nor order without the key';

-- The key is checked first, so that swapped arguments do not get it quoted in an error.
CREATE OR REPLACE FUNCTION @extschema@.idgen_reveal(form text, key bytea) RETURNS bigint
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN idgen_internal.feistel(
    idgen_internal.feistel_key(key), idgen_internal.base32_decode(form), ARRAY[7, 6, 5, 4, 3, 2, 1, 0]);
COMMENT ON FUNCTION @extschema@.idgen_reveal(text, bytea) IS 'the ID that idgen_hide gave this text for, with this key';
