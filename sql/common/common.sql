-- What is built on making and decoding IDs, and is the same in every edition.

\ir epoch.sql
\ir status.sql
\ir between.sql
\ir time.sql
\ir json.sql
\ir ids.sql
\ir citus.sql
\ir catalog/dependents.sql
\ir run/owner.sql
\ir catalog/access.sql
\ir run/locks.sql
\ir run/steps.sql
\ir run/foreign_keys.sql
\ir catalog/objects.sql
\ir catalog/affected.sql
\ir catalog/meaning.sql
\ir catalog/source_text.sql
\ir catalog/keys.sql
\ir run/arguments.sql
\ir partitions/partitions.sql
\ir swap/swap.sql
\ir widen/widen.sql
\ir adopt/adopt.sql
\ir backfill.sql
