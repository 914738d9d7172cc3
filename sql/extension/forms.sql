--
-- The public forms of an ID.  None of these needs the library to be preloaded.
--

CREATE OR REPLACE FUNCTION @extschema@.idgen_to_text(id bigint) RETURNS text
AS 'MODULE_PATHNAME', 'idgen_sql_to_text' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.idgen_to_text(bigint) IS 'an ID as 13 characters that sort like it';

CREATE OR REPLACE FUNCTION @extschema@.idgen_from_text(form text) RETURNS bigint
AS 'MODULE_PATHNAME', 'idgen_sql_from_text' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.idgen_from_text(text) IS 'the ID that idgen_to_text gave this text for';

CREATE OR REPLACE FUNCTION @extschema@.idgen_hide(id bigint, key bytea) RETURNS text
AS 'MODULE_PATHNAME', 'idgen_sql_hide' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.idgen_hide(bigint, bytea) IS 'an ID as 13 characters that show neither time nor order without the key';

CREATE OR REPLACE FUNCTION @extschema@.idgen_reveal(form text, key bytea) RETURNS bigint
AS 'MODULE_PATHNAME', 'idgen_sql_reveal' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.idgen_reveal(text, bytea) IS 'the ID that idgen_hide gave this text for, with this key';
