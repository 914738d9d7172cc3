// Inserts rows through the schema that drizzle-kit pulled, and prints how many are found again by ID.
import { inArray } from "drizzle-orm";
import { db } from "./db.js";
import { orders } from "./pulled-schema.js";

const rows = await db
  .insert(orders)
  .values(Array(100).fill({ customer: "Eve" }))
  .returning();
const ids = rows.map((row) => row.id);
console.log(await db.$count(orders, inArray(orders.id, ids)));
await db.$client.end();
