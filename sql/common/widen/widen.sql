-- Widening columns while their tables are in use.  job.sql drives the work, stages.sql takes one
-- copy through it, and cutover.sql ends it.

\ir copies.sql
\ir progress.sql
\ir rows.sql
\ir triggers.sql
\ir compare.sql
\ir stages.sql
\ir as_owner.sql
\ir snapshots.sql
\ir job.sql
\ir cutover.sql
\ir blockers.sql
