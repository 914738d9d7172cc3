# Uses the recipe, and prints what happened as JSON.
require_relative "config/environment"

order = Order.create!(customer: "Ada", lines: [Line.new(item: "lamp"), Line.new(item: "desk")])
json = order.as_json(include: :lines)
bulk = Order.insert_all(Array.new(500) { |n| { customer: "bulk #{n}" } })

puts JSON.generate(
  version: Rails.version,
  reply: { id: json["id"], lines: json["lines"].pluck("id") }.to_json,
  foreign_key: json["lines"].first["order_id"].to_json,
  bulk: bulk.rows.flatten.map(&:to_s)
)
