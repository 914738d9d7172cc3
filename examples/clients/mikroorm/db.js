// For MikroORM 6.  Run ../schemas.sql first.
import { BigIntType, EntitySchema, MikroORM } from "@mikro-orm/postgresql";

const id = () => ({
  type: new BigIntType("string"),
  primary: true,
  autoincrement: false,
  defaultRaw: "idgen.idgen_next()",
});

export const Order = new EntitySchema({ name: "orders", properties: { id: id(), customer: { type: "text" } } });

export const Line = new EntitySchema({
  name: "lines",
  properties: { id: id(), item: { type: "text" }, order: { kind: "m:1", entity: "orders" } },
});

export const db = await MikroORM.init({
  clientUrl: process.env.DATABASE_URL,
  entities: [Order, Line],
  schemaGenerator: { ignoreSchema: ["idgen", "idgen_internal", "idgen_portable", "idgen_registry", "partitions"] },
});

// PostgreSQL repeats a foreign key for each partition that it refers to.  Hide those, or every diff drops them.
const helper = db.em.getPlatform().getSchemaHelper();
const mapForeignKeys = helper.mapForeignKeys.bind(helper);
helper.mapForeignKeys = (keys, ...table) =>
  mapForeignKeys(
    keys.filter((key) => key.referenced_schema_name !== "partitions"),
    ...table,
  );
