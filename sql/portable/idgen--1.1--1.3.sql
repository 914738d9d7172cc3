\ir ../upgrade/1.2-before.sql
\ir ../upgrade/1.2-portable.sql
\ir ../upgrade/1.3-before.sql
\ir ../upgrade/1.3-portable.sql
\ir extension.sql
\ir ../upgrade/1.2-after.sql
