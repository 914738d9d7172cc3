-- One mistake of each kind that "make lint-sql" must find
-- This line is one column too wide.................................................................X

CREATE FUNCTION lint.wrong_column() RETURNS name LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT c.missing FROM pg_class c);
END
$$;

CREATE PROCEDURE lint.unused_variable() LANGUAGE plpgsql AS $$
DECLARE
    unused int;
BEGIN
END
$$;

CREATE FUNCTION lint.wrong_trigger() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.missing := 1;
    RETURN NEW;
END
$$;

CREATE FUNCTION lint.wrong_polymorphic(job anyelement) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    RETURN job.missing;
END
$$;

CREATE FUNCTION lint.wrong_path() RETURNS bigint LANGUAGE sql SET search_path = pg_catalog AS $$
    SELECT idgen_next()
$$;

DO $$
BEGIN
    IF random() > 1 THEN
        PERFORM lint.missing();
    END IF;
END
$$;
