// The fields of an ID, as src/core/layout.h lays them out.
import { EPOCH_MS } from "./epoch.js";
import { type Id, MAX_ID, MIN_ID, toBigInt, typeName } from "./id.js";

const DATACENTER_SHIFT = 17;
const MIN_SEQUENCE_BITS = 8;
const MAX_SEQUENCE_BITS = 16;
const DEFAULT_SEQUENCE_BITS = 12;

/** How many bits lie below the time, and how many of the generator's sequence bits an ID lacks. */
export interface Layout {
  timeShift: bigint;
  droppedBits: number;
}

const LAYOUT: Layout = { timeShift: 22n, droppedBits: 0 };

export interface Parts {
  createdAt: Date;
  datacenter: number;
  /** Includes the datacenter's bits. */
  workerId: number;
  sequence: number;
}

/** Returns the time at which an ID was made. */
export function timestamp(id: Id): Date {
  return timestampIn(LAYOUT, toBigInt(id));
}

/** Returns the fields of an ID. Give `sequenceBits` if the generator's is not the default of 12. */
export function parts(id: Id, sequenceBits?: number): Parts {
  return partsIn(LAYOUT, toBigInt(id), sequenceBits);
}

/** Returns the lowest ID whose time is at or after `time`, or the nearest end of the 64-bit range. */
export function bound(time: Date): bigint {
  const id = boundIn(LAYOUT, time);
  if (id < MIN_ID) return MIN_ID;
  return id > MAX_ID ? MAX_ID : id;
}

/** Returns the time of an ID that has this layout. */
export function timestampIn(layout: Layout, id: bigint): Date {
  return new Date(EPOCH_MS + Number(id >> layout.timeShift));
}

/** Returns the fields of an ID that has this layout. */
export function partsIn(layout: Layout, id: bigint, sequenceBits: number = DEFAULT_SEQUENCE_BITS): Parts {
  if (!Number.isInteger(sequenceBits) || sequenceBits < MIN_SEQUENCE_BITS || sequenceBits > MAX_SEQUENCE_BITS) {
    throw new RangeError(`sequenceBits must be an integer from ${MIN_SEQUENCE_BITS} to ${MAX_SEQUENCE_BITS}`);
  }

  const keptBits = sequenceBits - layout.droppedBits;
  const belowTime = Number(BigInt.asUintN(Number(layout.timeShift), id));
  return {
    createdAt: timestampIn(layout, id),
    datacenter: belowTime >> DATACENTER_SHIFT,
    workerId: belowTime >> keptBits,
    sequence: belowTime % 2 ** keptBits,
  };
}

/** Returns the lowest ID of a time in this layout, however large that is. */
export function boundIn(layout: Layout, time: Date): bigint {
  // Not instanceof, which refuses the dates of another frame or of a test runner's sandbox.
  if (typeof time?.getTime !== "function") throw new TypeError(`a time must be a Date, not ${typeName(time)}`);
  if (Number.isNaN(time.getTime())) throw new RangeError("a time must be a valid Date");

  return (BigInt(time.getTime()) - BigInt(EPOCH_MS)) << layout.timeShift;
}
