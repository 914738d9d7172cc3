\ir scope.sql
\ir obstacles.sql
\ir warnings.sql
\ir plan.sql
