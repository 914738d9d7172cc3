-- From 1.1 and 1.2, in the portable edition alone: the helpers of the generator and the horizon
-- that 1.3 lacks, or has with other arguments.  Release 1.1 has only some, hence IF EXISTS.

DROP FUNCTION IF EXISTS
    idgen_internal.advance_counter, idgen_internal.agrees_with_mark,
    idgen_internal.await_holders, idgen_internal.counter_holders,
    idgen_internal.describe_holders, idgen_internal.first_free_ms, idgen_internal.is_fresh,
    idgen_internal.is_id_of, idgen_internal.is_past, idgen_internal.is_pending,
    idgen_internal.longer_pause, idgen_internal.lowest_next_id, idgen_internal.next_id_slowly,
    idgen_internal.read_note, idgen_internal.start_mask;
