-- The internals of partition maintenance in 1.1 and 1.2.  Two stay: partitioning_policy(),
-- which the triggers on users' tables call, and the table maintenance_runs.

-- The view keeps its grants and its dependents.  Until the script of 1.3 gives it a query
-- again, it must use nothing that is dropped here.
CREATE OR REPLACE VIEW @extschema@.idgen_partitioning AS
SELECT NULL::regclass AS parent,
       NULL::interval AS step,
       NULL::interval AS ahead,
       NULL::interval AS retain,
       NULL::text AS time_zone,
       NULL::boolean AS detach,
       NULL::interval AS headroom,
       NULL::bigint AS default_rows,
       NULL::timestamptz AS last_run,
       NULL::text AS last_error,
       NULL::name AS partition_schema,
       NULL::text[] AS kept,
       NULL::text[] AS remedies;

DROP ROUTINE IF EXISTS
    idgen_internal.announce, idgen_internal.attach, idgen_internal.attach_all,
    idgen_internal.build_partition, idgen_internal.cascades_from, idgen_internal.check_policy,
    idgen_internal.check_schema, idgen_internal.create_all, idgen_internal.create_partition,
    idgen_internal.cutoff_id, idgen_internal.default_bytes, idgen_internal.describe_keys,
    idgen_internal.detach_statement, idgen_internal.expired_partitions, idgen_internal.failure,
    idgen_internal.fence_name, idgen_internal.fences, idgen_internal.first_seal,
    idgen_internal.free_name, idgen_internal.id_spans, idgen_internal.ids_in_default,
    idgen_internal.index_definition, idgen_internal.is_detach_abandoned, idgen_internal.is_fenced,
    idgen_internal.keep, idgen_internal.keep_for_dependents, idgen_internal.keep_for_key,
    idgen_internal.last_run, idgen_internal.linked_tables, idgen_internal.local_constraints,
    idgen_internal.locks_to_attach, idgen_internal.missing_periods, idgen_internal.needs_fence,
    idgen_internal.new_policy, idgen_internal.new_step, idgen_internal.observe,
    idgen_internal.observe_clock, idgen_internal.outcome, idgen_internal.partition_bounds,
    idgen_internal.partition_check_span, idgen_internal.partition_coverage,
    idgen_internal.partition_default, idgen_internal.partition_headroom,
    idgen_internal.partition_key, idgen_internal.partition_name, idgen_internal.partition_newest,
    idgen_internal.partition_pattern, idgen_internal.partition_periods,
    idgen_internal.partition_schema, idgen_internal.partition_settings, idgen_internal.period_at,
    idgen_internal.plan, idgen_internal.plan_care, idgen_internal.plan_leftovers,
    idgen_internal.plan_partitions, idgen_internal.plan_repair, idgen_internal.plan_retention,
    idgen_internal.plan_validation, idgen_internal.policy_argument, idgen_internal.policy_of,
    idgen_internal.policy_statement, idgen_internal.policy_status, idgen_internal.preview,
    idgen_internal.raise_failures, idgen_internal.record_run, idgen_internal.reference_condition,
    idgen_internal.referenced_tables, idgen_internal.referrer_names, idgen_internal.referring_rows,
    idgen_internal.remedy_check, idgen_internal.remember_partition, idgen_internal.remove_partition,
    idgen_internal.repair, idgen_internal.retention_digest, idgen_internal.retire,
    idgen_internal.row_id, idgen_internal.row_time, idgen_internal.rows_in_default,
    idgen_internal.run_step, idgen_internal.schedule, idgen_internal.set_aside_statement,
    idgen_internal.set_fence, idgen_internal.set_partitioning, idgen_internal.set_policy,
    idgen_internal.set_schema, idgen_internal.store_policy, idgen_internal.swap_default,
    idgen_internal.tables_to_maintain, idgen_internal.take_out, idgen_internal.try_step,
    idgen_internal.unless_referred_to, idgen_internal.validate_fence, idgen_internal.was_canceled,
    idgen_internal.write_seal, idgen_internal.write_trigger;

DROP VIEW IF EXISTS
    idgen_internal.new_runs, idgen_internal.own_runs, idgen_internal.policy_triggers;
DROP TYPE IF EXISTS idgen_internal.policy, idgen_internal.step;

-- A remedy that 1.2 wrote could take live rows out of a table.  The next run writes new ones.
-- The policies need nothing: policy_of reads the seals of 1.2, which dumps hold too.
DO $$
BEGIN
    IF to_regclass('idgen_internal.maintenance_runs') IS NOT NULL THEN
        UPDATE idgen_internal.maintenance_runs SET kept = NULL, remedies = NULL;
    END IF;
END
$$;
