import { db, Line, Order } from "./db.js";

export const create = () => db.schema.updateSchema();
export const reset = () => db.schema.refreshDatabase();
export const close = () => db.close();

export async function diff() {
  return (await db.schema.getUpdateSchemaSQL({ wrap: false })).split("\n").filter(Boolean);
}

export async function insert() {
  const em = db.em.fork();
  const order = em.create(Order, { customer: "Ada" });
  const lines = ["lamp", "desk"].map((item) => em.create(Line, { order, item }));
  await em.flush();
  return { id: order.id, lines: lines.map(({ id }) => id) };
}

export async function readPage(after) {
  const page = await db.em.fork().findByCursor(Order, {}, { first: 20, after, orderBy: { id: "asc" } });
  return { ids: page.items.map(({ id }) => id), cursor: page.endCursor };
}
