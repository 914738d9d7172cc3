-- The internals of migration in 1.1 and 1.2

-- The view keeps its grants and its dependents.  Until the script of 1.3 gives it a query
-- again, it must use nothing that is dropped here.
CREATE OR REPLACE VIEW @extschema@.idgen_migrations AS
SELECT NULL::regclass AS key_table,
       NULL::regclass AS affected_table,
       NULL::text COLLATE "C" AS stage,
       NULL::int AS percent_copied;

DROP ROUTINE IF EXISTS
    idgen_internal.access_statements, idgen_internal.add_default_partition,
    idgen_internal.assigns_column, idgen_internal.attach_first_partition,
    idgen_internal.behavior_statements, idgen_internal.build_shadow, idgen_internal.check_batches,
    idgen_internal.check_key_values, idgen_internal.check_migration,
    idgen_internal.check_partitioning, idgen_internal.check_unaltered, idgen_internal.copy_batch,
    idgen_internal.copy_blockers, idgen_internal.count_rows, idgen_internal.create_shadow,
    idgen_internal.definition_digest, idgen_internal.demotion_statements,
    idgen_internal.drop_shadows, idgen_internal.execute_all, idgen_internal.execute_as_owner,
    idgen_internal.execute_phases, idgen_internal.finish_key, idgen_internal.first_bound,
    idgen_internal.first_partition_check, idgen_internal.grant_statements,
    idgen_internal.highest_key, idgen_internal.id_column, idgen_internal.index_statement,
    idgen_internal.is_attaching, idgen_internal.is_timescaledb_chunk,
    idgen_internal.is_too_small_for_ids, idgen_internal.keys_around, idgen_internal.lapse_time,
    idgen_internal.linked_by_keys, idgen_internal.logger_statement, idgen_internal.may_take_name,
    idgen_internal.migration_blockers, idgen_internal.migration_changes,
    idgen_internal.migration_check_arguments, idgen_internal.migration_check_distinct,
    idgen_internal.migration_check_kept, idgen_internal.migration_citus_blockers,
    idgen_internal.migration_columns, idgen_internal.migration_create_twin,
    idgen_internal.migration_default_warnings, idgen_internal.migration_dependent_blockers,
    idgen_internal.migration_digest, idgen_internal.migration_expression_probes,
    idgen_internal.migration_fill_twin, idgen_internal.migration_functions_naming,
    idgen_internal.migration_generator_blockers, idgen_internal.migration_key_blockers,
    idgen_internal.migration_missed_twin, idgen_internal.migration_partman_blockers,
    idgen_internal.migration_pattern, idgen_internal.migration_policies,
    idgen_internal.migration_read_all, idgen_internal.migration_readers,
    idgen_internal.migration_rehearse, idgen_internal.migration_review,
    idgen_internal.migration_row_warnings, idgen_internal.migration_run_probe,
    idgen_internal.migration_run_probes, idgen_internal.migration_sequence_changes,
    idgen_internal.migration_sequences, idgen_internal.migration_step,
    idgen_internal.migration_timescaledb_blockers, idgen_internal.migration_trigger_probes,
    idgen_internal.migration_twins, idgen_internal.migration_usage_warnings,
    idgen_internal.migration_value_blockers, idgen_internal.migration_view_blockers,
    idgen_internal.migration_view_probes, idgen_internal.migration_view_statements,
    idgen_internal.migration_views, idgen_internal.migration_widening_blockers,
    idgen_internal.narrow_tables, idgen_internal.option_list, idgen_internal.partitioning_blockers,
    idgen_internal.partitioning_step, idgen_internal.partitioning_step_call,
    idgen_internal.policy_clauses, idgen_internal.publications_of, idgen_internal.query_blockers,
    idgen_internal.refuse, idgen_internal.refuse_beside_dump, idgen_internal.replay,
    idgen_internal.role_name, idgen_internal.row_policy_statement, idgen_internal.run_job,
    idgen_internal.save_progress, idgen_internal.sequence_statements,
    idgen_internal.set_first_partition_check, idgen_internal.setting_statements,
    idgen_internal.shadow_blockers, idgen_internal.shadows_fit, idgen_internal.shadows_of,
    idgen_internal.snapshot_holders, idgen_internal.start_logging, idgen_internal.start_mirroring,
    idgen_internal.storage_mark, idgen_internal.stored_columns, idgen_internal.swap_blockers,
    idgen_internal.swap_in_parent, idgen_internal.swap_locks, idgen_internal.swap_shadows,
    idgen_internal.swap_statements, idgen_internal.switch_key, idgen_internal.switch_statements,
    idgen_internal.table_statement, idgen_internal.take_step, idgen_internal.undo_step,
    idgen_internal.unfinished_keys, idgen_internal.wait_for_snapshots,
    idgen_internal.without_comments, idgen_internal.write_shadow;

DROP VIEW IF EXISTS idgen_internal.shadows;
DROP TYPE IF EXISTS idgen_internal.job, idgen_internal.statement;
