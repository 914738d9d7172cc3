import { Op } from "sequelize";
import { db, Line, Order } from "./db.js";

export const create = () => db.sync().then(() => null);
export const diff = () => db.sync({ alter: true }).then(() => []);
export const reset = () => db.sync({ force: true }).then(() => null);
export const close = () => db.close();

export async function insert() {
  const order = await Order.create({ customer: "Ada" });
  const lines = await Line.bulkCreate(["lamp", "desk"].map((item) => ({ order_id: order.id, item })));
  return { id: order.id, lines: lines.map(({ id }) => id) };
}

export async function readPage(after = "0") {
  const rows = await Order.findAll({ where: { id: { [Op.gt]: after } }, order: ["id"], limit: 20 });
  return { ids: rows.map(({ id }) => id) };
}
