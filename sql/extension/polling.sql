--
-- Polling by ID; see src/extension/polling
--

-- With a low estimate, a bitmap scan would sort the whole backlog for each batch.
CREATE OR REPLACE FUNCTION @extschema@.idgen_poll(source anyelement, after bigint, max_rows int DEFAULT 1000,
    key_column name DEFAULT NULL) RETURNS SETOF anyelement
AS 'MODULE_PATHNAME', '@EXTENSION@_poll' LANGUAGE C STABLE PARALLEL UNSAFE SET enable_bitmapscan = off;

CREATE OR REPLACE PROCEDURE @extschema@.idgen_horizon(OUT horizon bigint)
AS 'MODULE_PATHNAME', '@EXTENSION@_horizon' LANGUAGE C;

CREATE OR REPLACE FUNCTION idgen_internal.read_holders(OUT pid int, OUT lowest_id bigint) RETURNS SETOF record
AS 'MODULE_PATHNAME', 'idgen_read_holders' LANGUAGE C VOLATILE PARALLEL SAFE;
COMMENT ON FUNCTION idgen_internal.read_holders() IS 'the sessions whose open transaction has made IDs';

CREATE OR REPLACE FUNCTION idgen_internal.time_of_claim(lowest_id bigint) RETURNS timestamptz
AS 'MODULE_PATHNAME', 'idgen_timestamp' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION idgen_internal.time_of_claim IS 'the time of a claim, which has the 64-bit layout in both kinds';

-- A prepared transaction keeps its lowest ID as the key of a lock; see prepared.c.
CREATE OR REPLACE FUNCTION @extschema@.idgen_horizon_holders(OUT pid int, OUT gid text, OUT since timestamptz)
RETURNS SETOF record
LANGUAGE sql
BEGIN ATOMIC
    SELECT h.pid, NULL::text, idgen_internal.time_of_claim(h.lowest_id) FROM idgen_internal.read_holders() h
    UNION ALL
    SELECT NULL, p.gid, idgen_internal.time_of_claim(claim.classid::bigint << 32 | claim.objid::bigint)
    FROM pg_locks claim
    JOIN pg_locks own_xid USING (virtualtransaction)
    JOIN pg_prepared_xacts p ON p.transaction = own_xid.transactionid AND p.database = current_database()
    WHERE claim.locktype = 'advisory' AND claim.objsubid = 7534 AND claim.pid IS NULL
    ORDER BY 3;
END;
