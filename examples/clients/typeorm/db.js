// For TypeORM 0.3.  Run ../schemas.sql first.
import { DataSource, EntitySchema } from "typeorm";

// With decorators: @PrimaryColumn("bigint", { default: () => "idgen.idgen_next()" }) id: string.
// After idgen_migrate, replace @PrimaryGeneratedColumn with this, or the next sync removes the default.
const id = { type: "bigint", primary: true, default: () => "idgen.idgen_next()" };

export const Order = new EntitySchema({ name: "orders", columns: { id, customer: { type: "text" } } });

export const Line = new EntitySchema({
  name: "lines",
  columns: { id, item: { type: "text" } },
  relations: { order: { type: "many-to-one", target: "orders", nullable: false, joinColumn: { name: "order_id" } } },
});

export const db = new DataSource({ type: "postgres", url: process.env.DATABASE_URL, entities: [Order, Line] });
