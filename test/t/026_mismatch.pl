# Registries that do not fit the generator, or each other.
use strict;
use warnings FATAL => 'all';

use Idgen::Node;
use Idgen::Registry;
use Test::More;

my $registry = Idgen::Registry->create('registry', q{'{1, 2}'});
my $node = Idgen::Node->create('node', conf => q{idgen.lease_wait = '1h'});

sub error_with
{
	my @registries = @_;

	$node->write_registries(@registries);
	$node->restart;
	return $node->error_of('SELECT idgen_next()');
}

like(error_with($registry->add_registry('epoch', q{'{3}', epoch => '2015-01-01 00:00+00'})),
	qr/ID001.*epoch is 1577836800000, the registry's 1420070400000/s, 'another epoch');
like(error_with($registry->add_registry('split', q{'{4}', sequence_bits => 10})),
	qr/ID001.*has 12 sequence bits, the registry 10/s, 'other sequence bits');
like(error_with(sprintf 'host=%s port=%d dbname=postgres', $node->host, $node->port),
	qr/ID001.*embedded registry, not a shared one/s, 'an embedded registry');

# If one entry is slow to answer, the other may give a lease first.
error_with($registry, $registry);
$node->wait_for_status(q{state = 'no_lease' AND last_error LIKE '%both own%'});
like($node->error_of('SELECT idgen_next()'), qr/ID001.*both own datacenter 1/s, 'one registry under two entries');

my $rival = $registry->add_registry('rival', q{'{2, 5}'});
$registry->operate(q{SELECT idgen_registry.add_datacenters('{9}')});
for my $list ([ $registry, $rival ], [ $rival, $registry ])
{
	is(error_with(@$list), '', 'two registries on one datacenter number: IDs flow');
	$node->wait_for_status(sprintf q{registry = '%s' AND last_error IS NOT NULL}, $registry->label);
	is( $node->status('last_error'),
		sprintf('refusing registry "%s": it and registry "%s" both own datacenter 2',
			$registry->label('rival'), $registry->label),
		'from the older, whatever the order');
}

$registry->sql('ALTER DATABASE registry ALLOW_CONNECTIONS false');
$registry->sql(q{SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = 'registry'});
$node->wait_for_status(q{state = 'no_lease'});
is($registry->operate('SELECT count(*) FROM idgen_registry.leases', 'rival'), 0, 'the younger is not used even in need');

done_testing();
