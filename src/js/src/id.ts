// What may be passed as an ID.

/** An ID: a bigint, its decimal digits, or a number that is small enough to be exact, such as an old serial key. */
export type Id = bigint | string | number;

export const MIN_ID = -(2n ** 63n);
export const MAX_ID = 2n ** 63n - 1n;

// BigInt() alone would also take "" and "0x10".
const DECIMAL = /^[ \t-\r]*[+-]?\d+[ \t-\r]*$/;

/** Returns the ID as a bigint, or throws if PostgreSQL's bigint could not hold exactly that. */
export function toBigInt(id: Id): bigint {
  if (typeof id === "number") {
    if (!Number.isSafeInteger(id)) {
      throw new RangeError(`the number ${id} may have been rounded: keep an ID as a bigint or a string`);
    }
  } else if (typeof id === "string") {
    if (!DECIMAL.test(id)) throw new SyntaxError(`invalid ID: ${quote(id)} is not a decimal integer`);
  } else if (typeof id !== "bigint") {
    throw new TypeError(`an ID must be a bigint or a decimal string, not ${typeName(id)}`);
  }

  const value = BigInt(id);
  if (value < MIN_ID || value > MAX_ID) throw new RangeError("an ID must fit in a signed 64-bit integer");
  return value;
}

/** Quotes the start of a caller's text for a message. */
export function quote(text: string): string {
  return JSON.stringify(text.slice(0, 40));
}

/** Names a value's type for a message, without showing the value. */
export function typeName(value: unknown): string {
  return value === null ? "null" : typeof value;
}
