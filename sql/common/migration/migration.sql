\ir scope.sql
\ir extensions.sql
\ir blockers.sql
\ir warnings.sql
\ir plan.sql
