import { drizzle } from "drizzle-orm/node-postgres";
import pg from "pg";
import { parseExactly } from "../exact-json.js";
import * as schema from "./schema.js";

// Queries that use "with" fetch related rows as JSON.
pg.types.setTypeParser(pg.types.builtins.JSON, parseExactly);

export const db = drizzle(process.env.DATABASE_URL, { schema });

// JSON.stringify refuses a BigInt.
export const toJson = (data) => JSON.stringify(data, (_, value) => (typeof value === "bigint" ? `${value}` : value));
