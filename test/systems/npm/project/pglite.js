// The PGlite recipe through a whole cycle.  Prints what it finds as JSON.
import { readFileSync } from "node:fs";
import { timestamp } from "idgen";
import { open } from "./db.js";

const tables = readFileSync("tables.sql", "utf8");
const insert = "INSERT INTO orders (customer) SELECT generate_series(1, 500)";

let db = await open("data");
await db.exec(`${tables} ${insert}`);
await db.exec("CALL idgen_partition_table('orders', '1 day')");
await db.close();

db = await open("data");
await db.exec(insert);
const ids = [];
for (let page = [{ id: "0" }]; page.length > 0; ids.push(...page.map(({ id }) => id))) {
  page = (await db.query("SELECT id FROM orders WHERE id > $1 ORDER BY id LIMIT 20", [page.at(-1).id])).rows;
}
const polled = (await db.query("SELECT id FROM idgen_poll(NULL::orders, 0, 2000)")).rows.length;
await db.exec(`DROP TABLE lines, orders; ${tables}`);
const afterReset = (await db.exec(insert))[0].affectedRows;
await db.close();

const isRecent = Math.abs(Date.now() - timestamp(ids[0])) < 600_000;
console.log(JSON.stringify([new Set(ids).size, typeof ids[0], isRecent, polled, afterReset]));
