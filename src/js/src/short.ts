// Reads and converts the 53-bit IDs of idgen53 as plain numbers.  src/core/short_id.h shows their bits.
import * as hidden from "./hidden.js";
import { type Id, quote, toBigInt } from "./id.js";
import { boundIn, type Layout, type Parts, partsIn, timestampIn } from "./layout.js";
import * as text from "./text.js";

export { EPOCH_MS } from "./epoch.js";
export type { Id, Parts };

const LAYOUT: Layout = { timeShift: 12n, droppedBits: 5 };

/** Above every 53-bit ID, and itself still exact. */
const END = 2 ** 53;

/** Returns the time at which an ID was made. */
export function timestamp(id: Id): Date {
  return timestampIn(LAYOUT, checked(id));
}

/** Returns the fields of an ID. Give `sequenceBits` if the generator's setting is not the default of 12. */
export function parts(id: Id, sequenceBits?: number): Parts {
  return partsIn(LAYOUT, checked(id), sequenceBits);
}

/** Returns the lowest ID whose time is at or after `time`. Beyond the range of IDs, it returns 2^53 or -2^53. */
export function bound(time: Date): number {
  return Math.max(-END, Math.min(END, Number(boundIn(LAYOUT, time))));
}

/** Returns an ID as 13 characters that sort like it. */
export function toText(id: Id): string {
  return text.toText(checked(id));
}

/** Returns the ID that `toText` gave this text for. Any other text throws a SyntaxError. */
export function fromText(form: string): number {
  return decoded(text.fromText(form), form);
}

/** Returns an ID as 13 characters that show neither time nor order without the key, which is 16 or more random bytes. */
export function hide(id: Id, key: Uint8Array): string {
  return hidden.hide(checked(id), key);
}

/** Returns the ID that `hide` gave this text for. A wrong key mostly throws a SyntaxError, but may give another number. */
export function reveal(form: string, key: Uint8Array): number {
  return decoded(hidden.reveal(form, key), form);
}

// Refuses a 64-bit ID, which would be read with a wrong time.
function checked(id: Id): bigint {
  const value = toBigInt(id);
  if (!Number.isSafeInteger(Number(value))) {
    throw new RangeError(`${value} is no 53-bit ID: read 64-bit IDs with the module "idgen"`);
  }
  return value;
}

// Converts what a form stands for, unless a number would round it.
function decoded(value: bigint, form: string): number {
  const id = Number(value);
  if (!Number.isSafeInteger(id)) throw new SyntaxError(`${quote(form)} is not the form of a 53-bit ID`);
  return id;
}
