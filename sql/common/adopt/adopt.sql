-- Adopting existing tables: the checks that come first, and the public calls.  A key moves to
-- idgen_next() while its table is in use (migrate.sql), or by a plan that locks it (plan.sql).
-- A whole application is first widened (widen_all.sql), and then switched (migrate_all.sql).

\ir key_blockers.sql
\ir name_blockers.sql
\ir extensions.sql
\ir warnings.sql
\ir probe_twins.sql
\ir probe_expressions.sql
\ir probe_triggers.sql
\ir probe_functions.sql
\ir probe_views.sql
\ir probes.sql
\ir partition_blockers.sql
\ir first_bound.sql
\ir switch.sql
\ir review.sql
\ir rehearsal.sql
\ir migrate.sql
\ir widen.sql
\ir report.sql
\ir widen_all.sql
\ir migrate_all.sql
\ir plan.sql
\ir plan_blockers.sql
\ir plan_checks.sql
\ir first_partition.sql
\ir partition.sql
\ir unfinished.sql
