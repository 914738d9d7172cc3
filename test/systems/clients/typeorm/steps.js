import { DataSource, EntitySchema, MoreThan } from "typeorm";
import { db, Line, Order } from "./db.js";

await db.initialize();

export const create = () => db.synchronize();
export const reset = () => db.synchronize(true);
export const close = () => db.destroy();

export async function diff() {
  return (await db.driver.createSchemaBuilder().log()).upQueries.map(({ query }) => query);
}

export async function insert() {
  const order = await db.manager.save(Order, { customer: "Ada" });
  const lines = await db.manager.save(Line, [
    { order, item: "lamp" },
    { order, item: "desk" },
  ]);
  return { id: order.id, lines: lines.map(({ id }) => id) };
}

export async function readPage(after = "0") {
  const rows = await db.manager.find(Order, { where: { id: MoreThan(after) }, order: { id: "ASC" }, take: 20 });
  return { ids: rows.map(({ id }) => id) };
}

// The tables as they were before idgen
export async function createSerial() {
  const id = { type: "int", primary: true, generated: "increment" };
  const entities = [Order, Line].map(
    ({ options }) => new EntitySchema({ ...options, columns: { ...options.columns, id } }),
  );
  await (await new DataSource({ ...db.options, entities, dropSchema: true, synchronize: true }).initialize()).destroy();
}
