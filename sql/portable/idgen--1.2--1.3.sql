\ir ../upgrade/1.3-unfinished.sql
\ir ../upgrade/1.3-before.sql
\ir ../upgrade/1.3-portable.sql
\ir extension.sql
