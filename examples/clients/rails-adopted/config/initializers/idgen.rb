# schema.rb cannot hold functions, so this makes it run the portable edition's file before its
# tables.  With an extension, or with structure.sql, it is not needed.
module DumpPortableEdition
  private

  def tables(stream)
    if @connection.schema_exists?("idgen_portable") && Rails.root.join("db/idgen-portable.sql").exist?
      stream.puts %(  connection.execute Rails.root.join("db/idgen-portable.sql").read\n\n)
    end
    super
  end
end

ActiveSupport.on_load(:active_record) { ActiveRecord::SchemaDumper.prepend(DumpPortableEdition) }
