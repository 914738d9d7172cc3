-- Finds the faults of a routine without running it.
CREATE SCHEMA lint;
CREATE EXTENSION plpgsql_check SCHEMA lint;

-- A trigger function is checked on this table, and a polymorphic routine with this type.
CREATE TABLE lint.sample (id bigint);
CREATE TYPE lint.job AS (is_done boolean, report text, pause interval);

-- Installing idgen checks no body, so that of an SQL function is checked here too.
CREATE FUNCTION lint.faults(routine regprocedure) RETURNS SETOF text
LANGUAGE plpgsql
AS $$
DECLARE
    language name;
    is_trigger boolean;
BEGIN
    SELECT l.lanname, p.prorettype = 'trigger'::regtype
    INTO language, is_trigger
    FROM pg_proc p
    JOIN pg_language l ON l.oid = p.prolang
    WHERE p.oid = routine;

    IF language = 'sql' THEN
        -- This checks the body under the function's own settings.
        EXECUTE pg_get_functiondef(routine);
    ELSIF language <> 'c' THEN
        RETURN QUERY
        SELECT concat('line ' || c.lineno || ' of the body: ', c.level, ': ', c.message,
                      ' (' || c.detail || ')')
        FROM lint.plpgsql_check_function_tb(
            routine,
            relid => CASE WHEN is_trigger THEN 'lint.sample'::regclass ELSE 0 END,
            anyelememttype => 'lint.job',
            fatal_errors => false) c;
    END IF;
EXCEPTION WHEN OTHERS THEN
    RETURN NEXT 'error: ' || SQLERRM;
END
$$;
