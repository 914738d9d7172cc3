-- Earlier releases left their partitions open, the detached ones too, which only their names
-- tell.  An update must neither lock users' tables nor run with their rights, so it names them.
DO $$
DECLARE
    tables text;
    statements text;
BEGIN
    SELECT string_agg(DISTINCT s.rel::text, ', '), string_agg(s.statement || ';', ' ' ORDER BY s.rel::text, s.statement)
    INTO tables, statements
    FROM pg_partitioned_table k JOIN pg_opclass o ON o.oid = k.partclass[0] JOIN pg_class parent ON parent.oid = k.partrelid,
         idgen_internal.closing_statements(ARRAY(
             SELECT c.oid::regclass
             FROM pg_class c, substring(c.relname FROM '_([0-9]{4}(?:_[0-9]+z?)*)$') label
             WHERE c.relkind = 'r' AND c.relnamespace = parent.relnamespace
               AND (c.relname = idgen_internal.partition_name(parent.relname, label)
                    OR label IS NOT NULL AND c.oid IN (SELECT inhrelid FROM pg_inherits WHERE inhparent = parent.oid))), parent.oid) s
    WHERE k.partstrat = 'r' AND o.opcintype = 'bigint'::regtype;

    IF tables IS NOT NULL THEN
        RAISE WARNING 'some partitions are more open than their tables: %', tables USING
            DETAIL = 'idgen_maintain() will close those that are attached to a table with a policy.',
            HINT = 'To close them all now, run: ' || statements;
    END IF;
END
$$;
