# The portable generator with 53-bit IDs: its step, the values of backfill, and reservations.
use strict;
use warnings FATAL => 'all';

use Idgen::Portable;
use Idgen::Util qw(ascending);
use Test::More;

my $node = Idgen::Portable->create('node', kind => 'idgen53', fake_clock => 1);
my $join = q{SELECT idgen_portable.join_fleet(%d, 12, '2020-01-01 00:00+00', now(), follow_failover => true)};

for my $bits (8, 12, 13, 16)
{
	$node->as_owner("SELECT idgen_portable.configure(sequence_bits => $bits)");
	my $worker_id = $node->status('worker_id');
	my @ids = $node->ids(5000);
	my $list = 'unnest(ARRAY[' . join(',', @ids) . ']) id';

	ok(ascending(@ids), "IDs rise with $bits sequence bits");
	is( $node->sql(
			"SELECT bool_and(id < 2 ^ 53), bool_and(worker_id = $worker_id), bool_and(created_at BETWEEN now() - '10 min'::interval AND now()),
			        count(*) FILTER (WHERE id & 127 = 127) FROM $list, idgen_parts(id)"),
		't|t|t|0',
		"with $bits sequence bits, IDs fit in 53 bits, decode to their worker and time, and are none of backfill's");
}

$node->as_owner('SELECT idgen_portable.configure(sequence_bits => 12)');
is($node->as_owner('SELECT idgen_next() AS id \gset' . "\nSELECT lastval() = :id, idgen_last() = :id"), 't|t', 'lastval() and idgen_last() give the short ID');

like($node->error_of(sprintf $join, 32), qr/ID001: .*worker ID 32, which does not fit in 53 bits.*datacenter 1.*ARRAY\[0\]/s,
	'a reservation outside datacenter 0 is refused, with the cure');
is($node->status('scope'), 'database', 'a refused reservation changes nothing');
$node->as_owner(sprintf $join, 31);
is($node->sql('SELECT DISTINCT worker_id FROM unnest(idgen_next_batch(2000)) id, idgen_parts(id)'), 31, 'the highest worker ID stays within its bits');

$node->set_clock('2080-01-01 00:00:00');
$node->next_id;
$node->set_clock('2080-01-01 00:00:00.005');
$node->as_owner(sprintf $join =~ s/now[(][)]/'2080-01-01 00:00:00.003+00'/r, 31);
is($node->sql('SELECT idgen_timestamp(idgen_next())'), '2080-01-01 00:00:00.005+00', 'no ID is older than a new reservation of the same worker ID');

# The counter starts 100 values short of having a time, to save 65,000 calls.
$node->set_clock('2080-01-01 00:01:00');
$node->sql('CREATE DATABASE copied TEMPLATE postgres');
$node->crash;
$node->start;
$node->as_owner(
	q{SELECT setval('idgen_internal.counter', (1 << 22) - 100 * 32);
	  DO $$ BEGIN FOR n IN 1 .. 200 LOOP
	      BEGIN PERFORM idgen_next(); EXCEPTION WHEN SQLSTATE 'ID001' THEN NULL; END;
	  END LOOP; END $$}, 'copied');
is($node->as_owner('SELECT last_value FROM idgen_internal.lease_refusals', 'copied'), 200, 'a copy of a member refuses every call');
$node->as_owner(sprintf($join, 30), 'copied');
is($node->as_owner('SELECT idgen_timestamp(idgen_next()) - now()', 'copied'), '00:00:05', 'refused calls do not cancel the lead after a crash');

$node->set_clock('2089-09-06 15:47:35.551');
cmp_ok($node->next_id, '<', 2**53, 'an ID of the last millisecond is below 2^53');
$node->set_clock('2089-09-06 15:47:36');
like($node->error_of('SELECT idgen_next()'), qr/ID003/, 'a later clock is refused');

done_testing();
