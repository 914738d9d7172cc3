-- Putting one relation in the place of another, with all that hangs on it.  replace.sql has the
-- swap itself; the files before it list its statements.

\ir changes.sql
\ir access.sql
\ir successor.sql
\ir indexes.sql
\ir dependents.sql
\ir handover.sql
\ir old_objects.sql
\ir replace.sql
\ir materialized_views.sql
\ir foreign_keys.sql
\ir finish.sql
\ir blockers.sql
