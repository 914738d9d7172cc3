// Runs the library on a function's name, its input and one more argument.  Node and the browser share this.
import * as idgen from "idgen";
import * as short from "idgen/53";

const bytes = (hex) => Uint8Array.from(hex.match(/../g) ?? [], (pair) => Number.parseInt(pair, 16));

const functions = {
  to_text: idgen.toText,
  from_text: idgen.fromText,
  hide: (id, key) => idgen.hide(id, bytes(key)),
  reveal: (text, key) => idgen.reveal(text, bytes(key)),
  timestamp: (id) => idgen.timestamp(BigInt(id)).getTime(),
  bound: (ms) => idgen.bound(new Date(Number(ms))),
  number: (id) => idgen.toText(Number(id)),
  parts(id, bits) {
    const { datacenter, workerId, sequence } = idgen.parts(id, Number(bits));
    return [datacenter, workerId, sequence];
  },

  // JSON tells a number from a string, and refuses a bigint.
  short_timestamp: (id) => short.timestamp(JSON.parse(id)).getTime(),
  short_bound: (ms) => JSON.stringify(short.bound(new Date(Number(ms)))),
  short_to_text: (id) => short.toText(JSON.parse(id)),
  short_from_text: (text) => JSON.stringify(short.fromText(text)),
  short_hide: (id, key) => short.hide(JSON.parse(id), bytes(key)),
  short_reveal: (text, key) => JSON.stringify(short.reveal(text, bytes(key))),
  short_parts(id, bits) {
    const { datacenter, workerId, sequence } = short.parts(JSON.parse(id), Number(bits));
    return [datacenter, workerId, sequence];
  },
};

export function run([name, input, argument]) {
  try {
    return String(functions[name](input, argument));
  } catch (error) {
    if (error instanceof RangeError || error instanceof SyntaxError) return "error";
    throw error;
  }
}
