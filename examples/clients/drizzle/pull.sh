#!/bin/sh
# drizzle-kit pull writes a mode that rounds IDs, and leaves the default unquoted.  This corrects both.
# shellcheck disable=SC2016
set -e
npx drizzle-kit pull
sed -i -e 's/mode: "number"/mode: "bigint"/' -e 's/default(idgen_next())/default(sql`idgen_next()`)/' drizzle/schema.ts
