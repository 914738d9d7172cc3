-- Tables partitioned by a range of IDs.  docs/maintenance-design.md argues for these rules:
--
--   1. A backup that overlaps a run has every row, or fails (repair.sql).
--   2. A row is removed only if it grew old under the owner's policy (age.sql, retire.sql).
--   3. A partition is no way around its table (close.sql).
--   4. Whatever a killed run leaves, inserts go on and a later run heals it (fence.sql).
--   5. A stream of changes that would lose rows is refused or reported (streams.sql).
--   6. No row is copied or deleted, so no reader misses one, whatever its snapshot (repair.sql).
--   7. A run gets its locks under steady traffic, and aborts no transaction (../run/locks.sql).
--   8. No reader by ID passes over retired rows in silence (readers.sql).
--
-- plan.sql finds the steps that a table needs, and maintain.sql runs them.

\ir types.sql
\ir list.sql
\ir periods.sql
\ir references.sql
\ir policy.sql
\ir age.sql
\ir observe.sql
\ir close.sql
\ir streams.sql
\ir fence.sql
\ir create.sql
\ir stranded.sql
\ir repair.sql
\ir readers.sql
\ir retire.sql
\ir plan.sql
\ir status.sql
\ir maintain.sql
\ir declare.sql
\ir by_hand.sql
\ir new_parent.sql
