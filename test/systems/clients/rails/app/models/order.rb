class Order < ApplicationRecord
  has_many :lines
end
