-- What is built on making and decoding IDs, and is the same in every edition.

\ir epoch.sql
\ir status.sql
\ir between.sql
\ir time.sql
\ir json.sql
\ir ids.sql
\ir citus.sql
\ir dependents.sql
\ir owner.sql
\ir access.sql
\ir locks.sql
\ir run/steps.sql
\ir foreign_keys.sql
\ir partitions/partitions.sql
\ir adopt/adopt.sql
\ir migration/migration.sql
\ir backfill.sql
