--
-- A publication FOR ALL TABLES must not carry one registry's rows into another.
--

CREATE OR REPLACE FUNCTION idgen_registry.ignore_change() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS 'BEGIN RETURN NULL; END';
COMMENT ON FUNCTION idgen_registry.ignore_change IS 'internal: drops changes that arrive by logical replication';

CREATE OR REPLACE TRIGGER ignore_replication BEFORE INSERT OR UPDATE OR DELETE ON idgen_registry.workers
    FOR EACH ROW EXECUTE FUNCTION idgen_registry.ignore_change();
CREATE OR REPLACE TRIGGER ignore_replication BEFORE INSERT OR UPDATE OR DELETE ON idgen_registry.settings
    FOR EACH ROW EXECUTE FUNCTION idgen_registry.ignore_change();
ALTER TABLE idgen_registry.workers ENABLE REPLICA TRIGGER ignore_replication;
ALTER TABLE idgen_registry.settings ENABLE REPLICA TRIGGER ignore_replication;
