// For PostGraphile 4.  Run ../schemas.sql first, which keeps the functions of idgen out of the API.
import pg from "pg";
import { postgraphile } from "postgraphile";
import { parseExactly } from "../exact-json.js";

// PostGraphile fetches its cursors as JSON.  Rounded, they repeat or skip rows.
pg.types.setTypeParser(pg.types.builtins.JSON, parseExactly);

export const pool = new pg.Pool({ connectionString: process.env.DATABASE_URL });
export const api = postgraphile(pool, "public", { usePartitionedParent: true });
