-- The routines of partition maintenance that are gone or have other arguments, and its record, which is unlogged

DROP ROUTINE
    @extschema@.idgen_set_partitioning, idgen_internal.as_timeout, idgen_internal.check_referenced_tables,
    idgen_internal.clock_check, idgen_internal.clock_record, idgen_internal.clock_vouched_for,
    idgen_internal.detach_may_be_running, idgen_internal.drop_keys_to_expiring_tables, idgen_internal.ends_in,
    idgen_internal.evaluate, idgen_internal.evaluate_as_owner, idgen_internal.foreign_key_is_used,
    idgen_internal.foreign_keys_to, idgen_internal.has_rows, idgen_internal.holds_serial_keys,
    idgen_internal.lock_exclusively, idgen_internal.maintenance_check_arguments, idgen_internal.maintenance_preview,
    idgen_internal.maintenance_raise, idgen_internal.maintenance_try, idgen_internal.missing_periods,
    idgen_internal.move_check_publications, idgen_internal.move_disable_triggers, idgen_internal.move_drop_foreign_keys,
    idgen_internal.move_rows, idgen_internal.move_validation_mark, idgen_internal.partition_add,
    idgen_internal.partition_add_all, idgen_internal.partition_exclude_from_default, idgen_internal.partition_free_label,
    idgen_internal.partition_made_meanwhile, idgen_internal.partition_qualified_name, idgen_internal.periods_in_default,
    idgen_internal.plan_cleanup, idgen_internal.plan_creation, idgen_internal.plan_detaches, idgen_internal.plan_phase,
    idgen_internal.plan_retirement, idgen_internal.policy_check, idgen_internal.policy_cutoff, idgen_internal.policy_of,
    idgen_internal.policy_store, idgen_internal.read_as_owner, idgen_internal.referenced_tables, idgen_internal.row_id,
    idgen_internal.row_time, idgen_internal.run_of, idgen_internal.run_record, idgen_internal.runs_forget_dropped,
    idgen_internal.step_analyze_if_empty, idgen_internal.step_create, idgen_internal.step_finish_detach,
    idgen_internal.step_move, idgen_internal.step_report_clock, idgen_internal.step_retire, idgen_internal.step_set_policy,
    idgen_internal.step_validate, idgen_internal.step_with_retries, idgen_internal.table_referring_to,
    idgen_internal.take_turn;
DROP VIEW idgen_internal.own_runs;
DROP TABLE idgen_internal.maintenance_runs;
