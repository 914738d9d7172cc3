-- From the current version to its twin without the migration tools

SET LOCAL search_path = pg_catalog, pg_temp;

SELECT idgen_internal.check_no_migration();
SELECT idgen_internal.drop_objects('
\objects tools edition.sql
');
