-- What replacing cannot do: drops and moves.  The build appends the extension's
-- whole script to the step that leads to the current version.

\ir upgrade/1.1-planner.sql
\ir upgrade/1.1-partitions.sql
