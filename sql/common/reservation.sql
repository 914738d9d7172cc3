--
-- The mark of a database that has joined a fleet with the portable edition
--

-- A dump holds no setting of an extension, but does hold this.  The restored
-- database can so tell that it has lost a reservation.  The C edition only needs
-- the sequence to load such a dump.
CREATE SEQUENCE IF NOT EXISTS idgen_internal.idgen_reserved_worker_id MINVALUE -1;
COMMENT ON SEQUENCE idgen_internal.idgen_reserved_worker_id IS 'the worker ID that was reserved for this database, or -1';
