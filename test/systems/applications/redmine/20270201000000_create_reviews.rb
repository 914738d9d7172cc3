# A later change in the style of Redmine's own migrations, whose references are integers.
class CreateReviews < ActiveRecord::Migration[4.2]
  def change
    create_table(:reviews) { |t| t.references :issue, null: false }
  end
end
