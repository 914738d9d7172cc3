// Places an order with the recipe, reads it back, and prints what happened as JSON.
import { createRequire } from "node:module";
import pg from "pg";
import { linesOf, placeOrder } from "./orders.mjs";

const pool = new pg.Pool();
const reply = await placeOrder(pool, "Ada", ["lamp", "desk"]);
const lines = await linesOf(pool, JSON.parse(reply).id);

// An ID that ends in zero bits can pass through a double unharmed; an odd one cannot.
const { rows } = await pool.query("SELECT id, to_json(id) AS uncast FROM (SELECT idgen_next() | 1 AS id) odd");
await pool.end();

console.log(
  JSON.stringify({
    version: `node-postgres ${createRequire(import.meta.url)("pg/package.json").version}`,
    reply,
    lines,
    odd: rows[0].id,
    uncast: BigInt(rows[0].uncast).toString(),
  }),
);
