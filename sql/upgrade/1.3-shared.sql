-- What migration and maintenance shared in 1.1 and 1.2: locks, acting as a table's owner,
-- privileges, dependents and foreign keys

DROP ROUTINE IF EXISTS
    idgen_internal.add_foreign_key, idgen_internal.add_statement, idgen_internal.adopt_keys,
    idgen_internal.as_owner, idgen_internal.as_role, idgen_internal.bound_objects,
    idgen_internal.can_read_as_owner, idgen_internal.check_foreign_keys,
    idgen_internal.check_lock_waits, idgen_internal.check_owner, idgen_internal.check_trusted,
    idgen_internal.close_table, idgen_internal.closing_statements, idgen_internal.create_key,
    idgen_internal.evaluate, idgen_internal.evaluate_into_comment, idgen_internal.foreign_keys_to,
    idgen_internal.holds_others_up, idgen_internal.join_keys, idgen_internal.key_holders,
    idgen_internal.lock_holders, idgen_internal.lock_statement, idgen_internal.lockable,
    idgen_internal.marked_keys, idgen_internal.one_statement, idgen_internal.partition_tree,
    idgen_internal.read_mark, idgen_internal.set_lock_timeout, idgen_internal.table_users,
    idgen_internal.take_turn, idgen_internal.this_call_needs_autocommit,
    idgen_internal.validate_keys, idgen_internal.validation_mark, idgen_internal.wait_for_holders,
    idgen_internal.with_locks, idgen_internal.without_row_security;
