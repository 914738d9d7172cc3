-- idgen_check(): what stands in the way of IDs, or has undone them.  holders.sql decides which
-- columns hold keys, and findings.sql collects what is wrong with them.

\ir types.sql
\ir notes.sql
\ir names.sql
\ir scope.sql
\ir holders.sql
\ir column_findings.sql
\ir expression_findings.sql
\ir function_findings.sql
\ir value_findings.sql
\ir findings.sql
\ir accept.sql
