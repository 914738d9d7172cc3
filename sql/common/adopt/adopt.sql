-- The checks that come before a table is widened or partitioned.

\ir source_text.sql
\ir scope.sql
\ir arguments.sql
\ir key_blockers.sql
\ir extensions.sql
\ir warnings.sql
\ir probe_twins.sql
\ir probe_expressions.sql
\ir probe_triggers.sql
\ir probe_views.sql
\ir probes.sql
\ir partition_blockers.sql
\ir first_bound.sql
