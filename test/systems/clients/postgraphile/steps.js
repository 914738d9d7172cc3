// PostGraphile makes no tables, so its schema is the API's, and a change is a field that idgen adds there.
import { readFileSync } from "node:fs";
import { graphql, printSchema } from "graphql";
import { withPostGraphileContext } from "postgraphile";
import { api, pool } from "./api.js";

const tables = readFileSync("tables.sql", "utf8").replaceAll("idgen_next", "idgen.idgen_next");

export const create = () => pool.query(tables).then(() => null);
export const reset = () => pool.query("DROP TABLE lines, orders").then(create);
export const close = () => api.getGraphQLSchema().then(() => pool.end());

export async function diff() {
  return printSchema(await api.getGraphQLSchema()).match(/.*idgen.*/gi) ?? [];
}

async function request(query) {
  const schema = await api.getGraphQLSchema();
  const { data, errors } = await withPostGraphileContext({ pgPool: pool }, (context) =>
    graphql(schema, query, null, context),
  );
  if (errors) throw errors[0];
  return data.result;
}

export async function insert() {
  const { order } = await request(`mutation { result: createOrder(input: {order: {customer: "Ada"}}) {order {id}} }`);
  const lines = [];
  for (const item of ["lamp", "desk"]) {
    const input = `{line: {orderId: "${order.id}", item: "${item}"}}`;
    lines.push((await request(`mutation { result: createLine(input: ${input}) {line {id}} }`)).line.id);
  }
  return { id: order.id, lines };
}

export async function readPage(after = null) {
  const page = await request(
    `{ result: allOrders(first: 20, after: ${JSON.stringify(after)}) {nodes {id} pageInfo {endCursor}} }`,
  );
  return { ids: page.nodes.map(({ id }) => id), cursor: page.pageInfo.endCursor };
}
