-- Straight to 1.2, so that no update passes through 1.1.

\ir upgrade/1.1-planner.sql
\ir upgrade/1.1-partitions.sql
\ir extension/idgen.sql
\ir upgrade/open-partitions.sql
