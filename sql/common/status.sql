--
-- The generator's status
--

-- New columns go here, at the end.  The function's result cannot change without
-- dropping it, and users' views may depend on it.
CREATE OR REPLACE VIEW @extschema@.idgen_status AS
SELECT s.*,
       CASE s.state WHEN 'ready'::text THEN s.clock_behind ELSE interval '0' END AS clock_lead,
       @extschema@.idgen_timestamp(0::bigint) AS epoch,
       @ID_BITS@ AS id_bits
FROM @extschema@.idgen_read_status() s;
COMMENT ON VIEW @extschema@.idgen_status IS 'the state of the generator and its worker ID';

COMMENT ON FUNCTION @extschema@.idgen_read_status() IS 'the row of the view idgen_status, up to last_error_at';
