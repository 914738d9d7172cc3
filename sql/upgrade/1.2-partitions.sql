DROP ROUTINE
    idgen_internal.evaluate, idgen_internal.evaluate_as_owner, idgen_internal.read_as_owner, idgen_internal.as_timeout,
    idgen_internal.take_turn, idgen_internal.runs_forget_dropped;
DROP VIEW idgen_internal.own_runs;
