// Run ../schemas.sql first.  In TypeScript, give the key the type Generated<string>.
import { Kysely, PostgresDialect, sql } from "kysely";
import pg from "pg";

const pool = new pg.Pool({ connectionString: process.env.DATABASE_URL });
export const db = new Kysely({ dialect: new PostgresDialect({ pool }) });

const createTable = (db, name) =>
  db.schema.createTable(name).addColumn("id", "bigint", (id) => id.primaryKey().defaultTo(sql`idgen.idgen_next()`));

export const migration = {
  async up(db) {
    await createTable(db, "orders").addColumn("customer", "text").execute();
    await createTable(db, "lines")
      .addColumn("order_id", "bigint", (column) => column.references("orders.id"))
      .addColumn("item", "text")
      .execute();
  },
  async down(db) {
    await db.schema.dropTable("lines").execute();
    await db.schema.dropTable("orders").execute();
  },
};
