// Runs the library on a function's name, its input and one more argument.  Node and the browser share this.
import * as idgen from "idgen";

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
};

export function run([name, input, argument]) {
  try {
    return String(functions[name](input, argument));
  } catch (error) {
    if (error instanceof RangeError || error instanceof SyntaxError) return "error";
    throw error;
  }
}
