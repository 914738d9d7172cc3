namespace :idgen do
  desc "Fail if a schema change has left no room for IDs, or has undone the switch"
  task check: :environment do
    errors = ActiveRecord::Base.connection.select_rows(
      "SELECT object, problem, remedy FROM idgen_check() WHERE severity = 'error'"
    )
    abort errors.map { |object, problem, remedy| "#{object}: #{problem} #{remedy}" }.join("\n") if errors.any?
  end
end
