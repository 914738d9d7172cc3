// Places two orders with the recipe, and prints each as JSON after reading it back with its lines.
import { eq } from "drizzle-orm";
import { db, toJson } from "./db.js";
import { lines, orders } from "./schema.js";

async function placeOrder(customer, items) {
  const [{ id }] = await db.insert(orders).values({ customer }).returning({ id: orders.id });
  await db
    .insert(lines)
    .values(items.map((item) => ({ orderId: id, item })))
    .returning({ id: lines.id });
  return db.query.orders.findFirst({ where: eq(orders.id, id), with: { lines: { orderBy: lines.id } } });
}

const small = await placeOrder("Ada", ["lamp", "desk"]);
console.log(toJson({ id: small.id, lines: small.lines.map((line) => line.id) }));

// Text that looks like a large number must stay as it is.
const large = await placeOrder("Bob", Array(500).fill('a\\" 12345678901234567890 "\\'));
console.log(toJson(large.lines));
await db.$client.end();
