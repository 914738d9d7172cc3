// The hidden form: an ID encrypted with a key.  src/forms/feistel.c has the specification.
import { sha256 } from "@noble/hashes/sha2.js";
import { concatBytes, createView, isBytes, utf8ToBytes } from "@noble/hashes/utils.js";
import { type Id, toBigInt, typeName } from "./id.js";
import { fromText, toText } from "./text.js";

const MIN_KEY_BYTES = 16;
const ROUNDS = [0, 1, 2, 3, 4, 5, 6, 7];

/** Returns an ID as 13 characters that show neither time nor order without the key, which is 16 or more random bytes. */
export function hide(id: Id, key: Uint8Array): string {
  return toText(feistel(digestKey(key), toBigInt(id), ROUNDS));
}

/** Returns the ID that `hide` gave this text for. A wrong key gives some other number, and no error. */
export function reveal(text: string, key: Uint8Array): bigint {
  return feistel(digestKey(key), fromText(text), [...ROUNDS].reverse());
}

// Checks a key, and returns its digest.  Callers do this first, so that swapped arguments get no key quoted in an error.
function digestKey(key: Uint8Array): Uint8Array {
  if (!isBytes(key)) {
    throw new TypeError(`a key must be a Uint8Array, not ${typeName(key)}: decode a key that is written in hex`);
  }
  if (key.length < MIN_KEY_BYTES) {
    throw new RangeError(`key is too short: it has ${key.length} bytes, and must have at least ${MIN_KEY_BYTES}`);
  }
  return sha256(concatBytes(utf8ToBytes("idgen_hide"), key));
}

// Runs these rounds of the permutation.  Even rounds change the high half and odd rounds the low one.  Each round
// undoes itself, so running them backwards decrypts.
function feistel(keyDigest: Uint8Array, value: bigint, rounds: number[]): bigint {
  const halves = new DataView(new ArrayBuffer(8));
  const message = concatBytes(keyDigest, new Uint8Array(8));
  const fields = createView(message.subarray(keyDigest.length));

  halves.setBigInt64(0, value);
  for (const round of rounds) {
    const [target, source] = round % 2 === 0 ? [0, 4] : [4, 0];

    fields.setInt32(0, round);
    fields.setInt32(4, halves.getInt32(source));
    halves.setInt32(target, halves.getInt32(target) ^ createView(sha256(message)).getInt32(0));
  }
  return halves.getBigInt64(0);
}
