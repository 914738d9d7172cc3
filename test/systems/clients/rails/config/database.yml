development: { adapter: postgresql, database: shop }
test: { adapter: postgresql, database: shop_test }
