-- From 1.1, in the portable edition alone, before the current script runs

-- This waits for the transactions that have made IDs, and new ones wait behind it.
SET LOCAL lock_timeout = '1s';
ALTER SEQUENCE idgen_internal.counter SET UNLOGGED;

DROP FUNCTION
    idgen_internal.is_usable, idgen_internal.can_advance, idgen_internal.advance_counter, idgen_internal.add_worker_id,
    idgen_internal.clear_spare_bits, idgen_internal.used_up, idgen_internal.generator_state, idgen_internal.wait_or_refuse,
    idgen_internal.is_copy, idgen_portable.configure;
