-- The portable edition.  Every statement can run again, so the same text
-- installs and upgrades it.

\ir ../common/schema.sql
\ir ../common/reservation.sql
\ir layout.sql
\ir state.sql
\ir identity.sql
\ir settings.sql
\ir decode.sql
\ir generate.sql
\ir operate.sql
\ir status.sql
\ir forms.sql
\ir horizon.sql
\ir polling.sql
\ir consumers.sql
\ir ../common/polling.sql
\ir ../common/common.sql
\ir privileges.sql
