-- The rivals of idgen_next(), and a stopwatch.  :probes is the path of probes.so.
CREATE FUNCTION do_nothing() RETURNS bigint AS :'probes' LANGUAGE C;
CREATE FUNCTION read_clock() RETURNS bigint AS :'probes' LANGUAGE C;
CREATE FUNCTION latency_ns(regproc, calls int, quantile float8) RETURNS bigint AS :'probes' LANGUAGE C;
CREATE FUNCTION pause_at_change_ns(regproc) RETURNS bigint AS :'probes' LANGUAGE C;
CREATE FUNCTION planning_slowdown(query text, rounds int) RETURNS float8 AS :'probes' LANGUAGE C STRICT;

CREATE SEQUENCE uncached;
CREATE SEQUENCE cached CACHE 1000;

CREATE SEQUENCE counter;
CREATE FUNCTION plpgsql_snowflake() RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    ms bigint := date_part('epoch', clock_timestamp()) * 1000 - 1577836800000;
BEGIN
    RETURN ms << 22 | (1 << 12) | (nextval('counter') & 4095);
END
$$;

-- Seconds to parse, plan and run a statement: the mean of the runs.
CREATE FUNCTION seconds_of(statement text, runs int DEFAULT 1) RETURNS float8 LANGUAGE plpgsql AS $$
DECLARE
    started constant timestamptz := clock_timestamp();
BEGIN
    FOR run IN 1 .. runs LOOP
        EXECUTE statement;
    END LOOP;
    RETURN date_part('epoch', clock_timestamp() - started) / runs;
END
$$;
