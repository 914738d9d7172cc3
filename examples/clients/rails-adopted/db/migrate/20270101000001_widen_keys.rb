# Deploy this first, and restart every process afterwards: Rails remembers each column's type.
class WidenKeys < ActiveRecord::Migration[6.1]
  disable_ddl_transaction! # the call commits as it goes

  def up
    portable_edition = Rails.root.join("db/idgen-portable.sql")
    if portable_edition.exist?
      connection.execute(portable_edition.read)
    else
      enable_extension "idgen"
    end

    execute "SET client_min_messages = notice" # shows the columns that stay narrow
    execute "CALL idgen_widen_all()"
  end

  def down
    raise ActiveRecord::IrreversibleMigration, "The keys stay bigint."
  end
end
