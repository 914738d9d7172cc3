require "rails"
require "active_record/railtie"

# The least that Rails needs for its database tasks.
class Shop < Rails::Application
  config.root = File.dirname(__dir__)
  config.eager_load = false
  config.active_record.schema_format = ENV.fetch("SCHEMA_FORMAT", "ruby").to_sym
end
