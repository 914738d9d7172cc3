-- The tables of the recipes for node-postgres, JDBC and PGlite
CREATE TABLE orders (id bigint PRIMARY KEY DEFAULT idgen_next(), customer text NOT NULL);
CREATE TABLE lines (id bigint PRIMARY KEY DEFAULT idgen_next(), order_id bigint NOT NULL REFERENCES orders, item text NOT NULL);
