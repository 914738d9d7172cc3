-- These are now in idgen_internal.  idgen_migration_recheck stays, for saved plans call it.
DROP ROUTINE
    @extschema@.idgen_migration_key_obstacles(regclass, name),
    @extschema@.idgen_migration_widening_obstacles(regclass, name),
    @extschema@.idgen_migration_dependent_obstacles(regclass, name),
    @extschema@.idgen_migration_view_obstacles(regclass, name),
    @extschema@.idgen_migration_value_obstacles(regclass, name),
    @extschema@.idgen_migration_refuse_obstacles(regclass, name),
    @extschema@.idgen_migration_view_statements(regclass),
    @extschema@.idgen_migration_changes(regclass, name),
    @extschema@.idgen_migration_digest(regclass, name),
    @extschema@.idgen_migration_check_arguments(regclass, name),
    @extschema@.idgen_migration_columns(regclass, name),
    @extschema@.idgen_migration_sequences(regclass, name),
    @extschema@.idgen_migration_views(regclass, name),
    @extschema@.idgen_migration_functions_naming(regclass),
    @extschema@.idgen_migration_default_warnings(regclass, name),
    @extschema@.idgen_migration_usage_warnings(regclass, name),
    @extschema@.idgen_partition_key(regclass),
    @extschema@.idgen_partition_pattern(interval),
    @extschema@.idgen_partition_periods(interval, timestamptz, timestamptz, text),
    @extschema@.idgen_partition_check_span(interval, timestamptz, timestamptz),
    @extschema@.idgen_partition_check_free(regclass, int8range[]),
    @extschema@.idgen_partition_name(text, text),
    @extschema@.idgen_partition_add(regclass, text, int8range);

-- This has gained an argument.
DROP FUNCTION @extschema@.idgen_migration_plan(regclass, name);
