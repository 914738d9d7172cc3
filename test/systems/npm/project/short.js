// idgen53 in PGlite.  Prints what it finds as JSON.
import { PGlite } from "@electric-sql/pglite";
import { timestamp } from "idgen/53";
import { portableSql } from "idgen/53/portable";

const db = new PGlite();
await db.exec(portableSql);
const [{ bits, id }] = (await db.query("SELECT id_bits AS bits, idgen_next() AS id FROM idgen_status")).rows;
await db.close();

console.log(JSON.stringify([bits, typeof id, Math.abs(Date.now() - timestamp(id)) < 600_000]));
