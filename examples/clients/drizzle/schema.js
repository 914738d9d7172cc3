import { relations, sql } from "drizzle-orm";
import { bigint, pgTable, text } from "drizzle-orm/pg-core";

// Never use mode "number", which rounds the ID.
const id = () => bigint({ mode: "bigint" }).primaryKey().default(sql`idgen_next()`);

export const orders = pgTable("orders", { id: id(), customer: text().notNull() });

export const lines = pgTable("lines", {
  id: id(),
  orderId: bigint("order_id", { mode: "bigint" })
    .notNull()
    .references(() => orders.id),
  item: text().notNull(),
});

export const orderRelations = relations(orders, ({ many }) => ({ lines: many(lines) }));
export const lineRelations = relations(lines, ({ one }) => ({
  order: one(orders, { fields: [lines.orderId], references: [orders.id] }),
}));
