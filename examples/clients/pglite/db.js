// PGlite runs the portable edition, which the package idgen exports.
import { PGlite, types } from "@electric-sql/pglite";
import { portableSql } from "idgen/portable";

// Installs idgen, or upgrades it.  With no directory, the database is in memory.
export async function open(directory) {
  // By default a bigint arrives as a number or as a BigInt, depending on its size.
  const db = await PGlite.create(directory, { parsers: { [types.INT8]: String } });

  await db.exec(portableSql);
  return db;
}
