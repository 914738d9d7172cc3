// Fetches IDs from idgend, over TCP and over a Unix socket.
import { get } from "node:http";
import { json } from "node:stream/consumers";

async function makeIds(address, count) {
  const response = await new Promise((resolve, reject) =>
    get({ ...address, path: `/ids?count=${count}` }, resolve).on("error", reject));
  const body = await json(response);
  if (response.statusCode !== 200) throw new Error(body.message);
  return body.ids.map(BigInt);
}

for (const address of [{ host: "127.0.0.1", port: 7464 }, { socketPath: "/run/idgend/idgend.sock" }])
  console.log((await makeIds(address, 1000)).join("\n"));
