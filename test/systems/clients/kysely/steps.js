import { Migrator, NO_MIGRATIONS } from "kysely";
import { db, migration } from "./db.js";

const migrator = new Migrator({ db, provider: { getMigrations: async () => ({ first: migration }) } });

function applied({ error, results }) {
  if (error) throw error;
  return results;
}

export const create = () => migrator.migrateToLatest().then(applied);
export const diff = create;
export const reset = () => migrator.migrateTo(NO_MIGRATIONS).then(applied).then(create);
export const close = () => db.destroy();

export async function insert() {
  const { id } = await db.insertInto("orders").values({ customer: "Ada" }).returning("id").executeTakeFirst();
  const values = ["lamp", "desk"].map((item) => ({ order_id: id, item }));
  const lines = await db.insertInto("lines").values(values).returning("id").execute();
  return { id, lines: lines.map((line) => line.id) };
}

export async function readPage(after = "0") {
  const rows = await db.selectFrom("orders").select("id").where("id", ">", after).orderBy("id").limit(20).execute();
  return { ids: rows.map(({ id }) => id) };
}
