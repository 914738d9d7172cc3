CREATE SCHEMA IF NOT EXISTS idgen_internal;
COMMENT ON SCHEMA idgen_internal IS 'internal routines and tables of idgen';
GRANT USAGE ON SCHEMA idgen_internal TO PUBLIC;
