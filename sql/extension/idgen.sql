-- The extension's script.  Every statement can run again, so the same text
-- installs idgen and ends each upgrade.

\ir ../common/schema.sql
\ir generate.sql
\ir decode.sql
\ir pruning.sql
\ir forms.sql
\ir polling.sql
\ir consumers.sql
\ir ../common/polling.sql
\ir ../common/common.sql
\ir ../common/reservation.sql
\ir ../common/dump.sql
\ir ../common/remove/extension.sql
\ir privileges.sql
