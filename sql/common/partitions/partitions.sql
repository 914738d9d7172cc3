-- Tables partitioned by a range of IDs.  maintain.sql runs the steps of steps.sql,
-- as plan.sql finds them from the policies of policy.sql.

\ir list.sql
\ir periods.sql
\ir references.sql
\ir create.sql
\ir locks.sql
\ir policy.sql
\ir runs.sql
\ir clock.sql
\ir move.sql
\ir steps.sql
\ir plan.sql
\ir maintain.sql
\ir status.sql
