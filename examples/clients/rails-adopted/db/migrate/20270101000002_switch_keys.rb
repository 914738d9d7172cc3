# Deploy this once no process is left that started before the keys were widened.
class SwitchKeys < ActiveRecord::Migration[6.1]
  disable_ddl_transaction! # the call commits as it goes

  def up
    execute "CALL idgen_migrate_all()"
  end
end
