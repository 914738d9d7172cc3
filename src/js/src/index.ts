// Reads and converts IDs, with the same results as the SQL functions of the same names.
export { EPOCH_MS } from "./epoch.js";
export { hide, reveal } from "./hidden.js";
export type { Id } from "./id.js";
export { bound, type Parts, parts, timestamp } from "./layout.js";
export { fromText, toText } from "./text.js";
