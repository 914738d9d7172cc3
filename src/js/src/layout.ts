// The fields of an ID, as src/core/layout.h lays them out.
import { EPOCH_MS } from "./epoch.js";
import { type Id, MAX_ID, MIN_ID, toBigInt, typeName } from "./id.js";

const TIME_SHIFT = 22n;
const DATACENTER_SHIFT = 17;
const MIN_SEQUENCE_BITS = 8;
const MAX_SEQUENCE_BITS = 16;
const DEFAULT_SEQUENCE_BITS = 12;

export interface Parts {
  createdAt: Date;
  datacenter: number;
  /** Includes the datacenter's bits. */
  workerId: number;
  sequence: number;
}

/** Returns the time at which an ID was made. */
export function timestamp(id: Id): Date {
  return new Date(EPOCH_MS + Number(toBigInt(id) >> TIME_SHIFT));
}

/** Returns the fields of an ID. Give `sequenceBits` if the generator's is not the default of 12. */
export function parts(id: Id, sequenceBits: number = DEFAULT_SEQUENCE_BITS): Parts {
  if (!Number.isInteger(sequenceBits) || sequenceBits < MIN_SEQUENCE_BITS || sequenceBits > MAX_SEQUENCE_BITS) {
    throw new RangeError(`sequenceBits must be an integer from ${MIN_SEQUENCE_BITS} to ${MAX_SEQUENCE_BITS}`);
  }

  const value = toBigInt(id);
  const belowTime = Number(BigInt.asUintN(Number(TIME_SHIFT), value));
  return {
    createdAt: timestamp(value),
    datacenter: belowTime >> DATACENTER_SHIFT,
    workerId: belowTime >> sequenceBits,
    sequence: belowTime % 2 ** sequenceBits,
  };
}

/** Returns the lowest ID whose time is at or after `time`, or the nearest end of the 64-bit range. */
export function bound(time: Date): bigint {
  // Not instanceof, which refuses the dates of another frame or of a test runner's sandbox.
  if (typeof time?.getTime !== "function") throw new TypeError(`a time must be a Date, not ${typeName(time)}`);
  if (Number.isNaN(time.getTime())) throw new RangeError("a time must be a valid Date");

  const id = (BigInt(time.getTime()) - BigInt(EPOCH_MS)) << TIME_SHIFT;
  if (id < MIN_ID) return MIN_ID;
  return id > MAX_ID ? MAX_ID : id;
}
