-- Straight to 1.3, so that no update passes through an older release.

\ir upgrade/1.1-planner.sql
\ir upgrade/1.1-partitions.sql
\ir extension/idgen.sql
\ir upgrade/open-partitions.sql
