# The two editions offer the same, and decode alike.
use strict;
use warnings FATAL => 'all';

use Idgen::Node;
use Idgen::Portable;
use Test::More;

my $c = Idgen::Node->create('c');
my $portable = Idgen::Portable->create('portable');

sub same_rows
{
	my ($sql, $at_least, $name) = @_;
	my ($expected, $got) = map { [ split /\n/, $_->sql($sql) ] } $c, $portable;

	die "too few rows for $name" if @$expected < $at_least;
	return is_deeply($got, $expected, $name);
}

# A saved migration plan of the first release calls the exception.
is( $_->sql(
		q{SELECT proname FROM pg_proc
		  WHERE pronamespace = 'public'::regnamespace AND proname <> 'idgen_migration_recheck'
		    AND (obj_description(oid, 'pg_proc') ILIKE 'internal%' OR 'internal'::regtype = ANY (proargtypes))}),
	'', $_->name . ": no internal routine is in the user's schema")
  for $c, $portable;

# In C, two functions disregard a grant to PUBLIC; 088_rights.pl calls them in each edition.
same_rows(
	q{SELECT proname, pg_get_function_arguments(oid), pg_get_function_result(oid), prokind, provolatile, proisstrict,
	         ARRAY(SELECT grantee::regrole FROM aclexplode(coalesce(proacl, acldefault('f', proowner)))
	               WHERE grantee <> proowner AND (grantee <> 0 OR proname NOT IN ('idgen_accept_clock', 'idgen_read_status')) ORDER BY 1),
	         obj_description(oid, 'pg_proc')
	  FROM pg_proc WHERE pronamespace = 'public'::regnamespace ORDER BY 1, 2}, 20, 'the same functions');
same_rows(
	q{SELECT relname, attname, atttypid::regtype, has_table_privilege('pg_monitor', c.oid, 'SELECT')
	  FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
	  WHERE relnamespace = 'public'::regnamespace AND attnum > 0 ORDER BY relname, attnum}, 20, 'the same views');

# Every power of two and its neighbors, and seeded values of every size.
$_->sql(<<'SQL') for $c, $portable;
CREATE TABLE ids AS
SELECT (1::bigint << bit) # flip # low AS id
FROM generate_series(0, 63) bit, unnest('{0, -1}'::bigint[]) flip, unnest('{0, 1, 4194303}'::bigint[]) low
UNION
SELECT hashint8extended(n, 1) >> CASE WHEN n % 2 = 0 THEN 0 ELSE n % 64 END FROM generate_series(1, 10000) n;

CREATE TABLE times AS
SELECT timestamptz '2020-01-01 00:00+00' + (id >> 21) * interval '1 ms' + (id % 3) * interval '1 us' AS ts FROM ids
UNION
SELECT unnest('{-infinity, infinity, "4714-11-24 00:00+00 BC", "294276-12-31 23:59:59.999999+00",
                "4700-01-01 BC", 294250-01-01}'::timestamptz[]);

CREATE FUNCTION made(ts timestamptz, worker_id int, sequence int, bits int) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    RETURN idgen_make(ts, worker_id, sequence, bits);
EXCEPTION WHEN OTHERS THEN
    RETURN SQLSTATE || SQLERRM;
END
$$;
SQL

my $zone = q{SET timezone = 'Australia/Lord_Howe';};
same_rows("$zone SELECT id, idgen_timestamp(id), idgen_parts(id), idgen_parts(id, 8 + abs(id % 9)::int) FROM ids ORDER BY id",
	9000, 'idgen_timestamp and idgen_parts, over all of bigint');
same_rows("$zone SELECT ts, idgen_bound(ts) FROM times ORDER BY ts", 5000, 'idgen_bound');
same_rows(
	"$zone SELECT ts, id, idgen_timestamp(id, ts) FROM times, ids
	 WHERE (ts NOT BETWEEN '1000-01-01' AND '3000-01-01' OR ts = '2020-01-01 00:00+00') AND hashint8(id) % 10 = 0 ORDER BY 1, 2",
	5000, 'idgen_timestamp with an epoch, out to the ends of time');
same_rows(
	"$zone SELECT ts, made(ts, h % 1100, (h >> 8) % 5000, 7 + (h >> 16) % 11)
	 FROM times, abs(hashtext(ts::text)) h ORDER BY ts", 5000, 'idgen_make and its errors');

for my $node ($c, $portable)
{
	like(
		$node->sql(
			q{CREATE ROLE reader; CREATE INDEX ON ids (id); ALTER TABLE ids ENABLE ROW LEVEL SECURITY; GRANT SELECT ON ids TO reader;
			  CREATE POLICY even ON ids USING (id % 2 = 0); SET ROLE reader; SET enable_seqscan = off;
			  EXPLAIN SELECT FROM ids WHERE idgen_between(id, now() - interval '1 day', now())}),
		qr/Index Cond: \(\(id >= /, $node->name . ': idgen_between uses the index under row security');
}

done_testing();
