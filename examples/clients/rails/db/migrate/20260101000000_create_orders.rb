class CreateOrders < ActiveRecord::Migration[6.1]
  def change
    enable_extension "idgen" unless connection.schema_exists?("idgen_portable")

    create_table :orders, id: :bigint, default: -> { "idgen_next()" } do |t|
      t.text :customer, null: false
    end
    create_table :lines, id: :bigint, default: -> { "idgen_next()" } do |t|
      t.references :order, null: false, foreign_key: true # bigint
      t.text :item, null: false
    end
  end
end
