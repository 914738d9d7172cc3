class ApplicationRecord < ActiveRecord::Base
  self.abstract_class = true

  # Writes IDs to JSON as text.
  def serializable_hash(*)
    super.to_h { |name, value| [name, name.match?(/(\A|_)id\z/) ? value&.to_s : value] }
  end
end
