-- From 1.1, in both editions: what needs the current script to have run

\ir open-partitions.sql

DROP FUNCTION idgen_internal.partitioning_status;

-- Any role with the TRIGGER privilege could have written these policies, so an update cannot seal them.
DO $$
DECLARE
    tables CONSTANT text := (SELECT string_agg(parent::text, ', ' ORDER BY parent::text) FROM idgen_internal.policy_triggers);
BEGIN
    IF tables IS NOT NULL THEN
        RAISE WARNING 'retention is paused until the policies of these tables are confirmed: %', tables USING
            HINT = 'Check each in idgen_partitioning, and set it again with idgen_set_partitioning().';
    END IF;
END
$$;
