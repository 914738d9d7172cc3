// The text form: an ID's 64 bits as 13 digits of Crockford's base 32.
import { type Id, quote, toBigInt, typeName } from "./id.js";

const DIGITS = "0123456789ABCDEFGHJKMNPQRSTVWXYZ";
const LENGTH = 13;

// Only ASCII passes, since toUpperCase() turns some other letters into ASCII ones.
const ALLOWED = /^[ \t-\r]*(?:[0-9A-TV-Za-tv-z-]+[ \t-\r]*)?$/;

/** Returns an ID as 13 characters that sort like it. */
export function toText(id: Id): string {
  const base32 = BigInt.asUintN(64, toBigInt(id)).toString(32).padStart(LENGTH, "0");
  return Array.from(base32, (digit) => DIGITS.charAt(Number.parseInt(digit, 32))).join("");
}

/**
 * Returns the ID that `toText` gave this text for. It takes either case, O for 0, I and L for 1, hyphens anywhere,
 * and white space around the text. Anything else throws a SyntaxError.
 */
export function fromText(text: string): bigint {
  if (typeof text !== "string") throw new TypeError(`a text form must be a string, not ${typeName(text)}`);
  if (!ALLOWED.test(text)) throw invalid(text, "hold only digits, hyphens and letters other than U");

  const digits = text.trim().toUpperCase().replaceAll("-", "").replaceAll("O", "0").replace(/[IL]/g, "1");
  if (digits.length !== LENGTH) throw invalid(text, `have ${LENGTH} characters, not counting hyphens`);
  if (digits >= "G") throw invalid(text, "start with a digit or a letter from A to F");

  let value = 0n;
  for (const digit of digits) value = (value << 5n) | BigInt(DIGITS.indexOf(digit));
  return BigInt.asIntN(64, value);
}

function invalid(text: string, rule: string): SyntaxError {
  return new SyntaxError(`invalid text form of an ID: ${quote(text)} must ${rule}`);
}
