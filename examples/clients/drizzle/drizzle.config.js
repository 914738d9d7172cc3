// Create the extension first, with psql or in a migration from "drizzle-kit generate --custom".
// push cannot see a partitioned table and fails, so once you have one, use generate and migrate.
export default {
  dialect: "postgresql",
  schema: "./schema.js",
  dbCredentials: { url: process.env.DATABASE_URL },
  tablesFilter: ["!idgen_*"], // or push drops the views of idgen
};
