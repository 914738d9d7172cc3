-- Named consumers.  A consumer gets each committed row of its table once, in the order of IDs:
--
--   1. Its position is a row of an ordinary table, so it commits, fails over and is restored
--      with the rows that it counts (positions.sql).
--   2. It moves only below the horizon, and only for a caller that sees every row (consume.sql).
--   3. A row that the horizon does not wait for is refused (guard.sql, dumps.sql).
--   4. It goes back when the generator does (clock.sql).
--   5. A partition stays until it has passed every row there (../partitions/readers.sql).

\ir guard.sql
\ir dumps.sql
\ir clock.sql
\ir positions.sql
\ir consume.sql
\ir manage.sql
\ir status.sql
