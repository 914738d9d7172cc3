-- From 1.1 and 1.2, in both editions: what must go before the script of 1.3 runs
--
-- The internals of migration and maintenance go as a whole, and the script creates those that
-- it needs.  Release 1.1 has only some of them, hence IF EXISTS.  Nothing cascades, so an
-- object of a user's that depends on one stops the update.

SET LOCAL search_path = pg_catalog, pg_temp;

\ir 1.3-migration.sql
\ir 1.3-partitions.sql
\ir 1.3-shared.sql
