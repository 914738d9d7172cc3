import { bound, parts, timestamp } from "idgen";
import * as short from "idgen/53";
import { portableSql as shortSql } from "idgen/53/portable";
import { portableSql } from "idgen/portable";

export const values: [bigint, number, string] = [bound(timestamp("1")), parts(1n).workerId, portableSql];
export const shortValues: [number, number, string] = [short.bound(short.timestamp(1)), short.fromText(""), shortSql];

// @ts-expect-error A time is no ID.
timestamp(new Date());
