# Deploy this once no process is left that started before the keys were widened.
class SwitchKeys < ActiveRecord::Migration[6.1]
  disable_ddl_transaction! # the call commits as it goes

  def up
    execute "CALL idgen_migrate_all()"
  end

  def down
    raise ActiveRecord::IrreversibleMigration, "To stop new IDs, call idgen_revert for each table."
  end
end
