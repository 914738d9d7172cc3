import { bound, parts, timestamp } from "idgen";
import { portableSql } from "idgen/portable";

export const values: [bigint, number, string] = [bound(timestamp("1")), parts(1n).workerId, portableSql];

// @ts-expect-error A time is no ID.
timestamp(new Date());
