// node-postgres returns a bigint as a string, so leave it one.  In JSON that the server builds, cast it to text.
export async function placeOrder(pool, customer, items) {
  const { rows } = await pool.query(
    `WITH o AS (INSERT INTO orders (customer) VALUES ($1) RETURNING id),
          l AS (INSERT INTO lines (order_id, item) SELECT o.id, unnest($2::text[]) FROM o RETURNING id)
     SELECT o.id, ARRAY(SELECT id FROM l) AS lines FROM o`,
    [customer, items],
  );
  return JSON.stringify(rows[0]);
}

export async function linesOf(pool, orderId) {
  const { rows } = await pool.query(
    `SELECT json_agg(json_build_object('id', id::text, 'item', item) ORDER BY id) AS lines
     FROM lines WHERE order_id = $1`,
    [orderId],
  );
  return rows[0].lines;
}
