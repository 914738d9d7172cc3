-- Tables partitioned by a range of IDs.  Five rules hold throughout:
--
--   1. A row is removed only if it grew old under a policy that the table's owner set (policy.sql, seal.sql).
--   2. No single row is copied or deleted, so no reader misses one, whatever its snapshot (repair.sql).
--   3. A wrong clock, a crash or a restore removes nothing more than about a day early (seal.sql).
--   4. A partition is never more open than its parent (../access.sql).
--   5. A run gets its locks under steady traffic, and aborts no application transaction (../locks.sql).
--
-- plan.sql finds the steps that a table needs, and maintain.sql runs them.

\ir types.sql
\ir list.sql
\ir periods.sql
\ir references.sql
\ir policy.sql
\ir seal.sql
\ir close.sql
\ir streams.sql
\ir create.sql
\ir fence.sql
\ir repair.sql
\ir retire.sql
\ir plan.sql
\ir status.sql
\ir maintain.sql
\ir declare.sql
\ir by_hand.sql
\ir new_parent.sql
