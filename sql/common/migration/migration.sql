\ir scope.sql
\ir blockers.sql
\ir warnings.sql
\ir plan.sql
