class Line < ApplicationRecord
  belongs_to :order
end
