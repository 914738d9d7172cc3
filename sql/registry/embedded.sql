
-- What makes the registry above an embedded one.  It has one clock, so there
-- is no skew for a grace period to absorb.  Its rows are not dumped: they
-- describe this server alone.
SELECT idgen_registry.init(datacenters => '{0}', lease => '30 s', grace => '0',
                           epoch => pg_catalog.to_timestamp(@EPOCH_MS@ / 1000.0));
UPDATE idgen_registry.settings SET embedded = true;
