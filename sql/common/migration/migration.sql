-- Adopting existing tables.
--
-- A key moves to idgen_next() by a plan that locks its tables (plan.sql), or while they are in
-- use (migrate.sql).  review.sql has the checks that both make.  partition.sql partitions a table,
-- after the checks in partition_review.sql.

\ir scope.sql
\ir blockers.sql
\ir definition.sql
\ir swap.sql
\ir review.sql
\ir plan.sql
\ir job.sql
\ir shadow.sql
\ir migrate.sql
\ir partition_review.sql
\ir partition.sql
\ir unfinished.sql
