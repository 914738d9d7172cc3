--
-- Sequences of the portable edition that the C edition has too, only so that it can
-- load that edition's dumps and subscribe to its publications
--

-- A dump holds no setting of an extension, but does hold this.  The restored database
-- can so tell that it has lost a reservation.  It is unlogged, so that no subscriber does.
CREATE UNLOGGED SEQUENCE IF NOT EXISTS idgen_internal.idgen_reserved_worker_id MINVALUE -1;
COMMENT ON SEQUENCE idgen_internal.idgen_reserved_worker_id IS 'the worker ID that was reserved for this database, or -1';

CREATE SEQUENCE IF NOT EXISTS idgen_internal.high_water_mark MINVALUE 0;
COMMENT ON SEQUENCE idgen_internal.high_water_mark IS 'the last millisecond in which the portable edition made an ID';
