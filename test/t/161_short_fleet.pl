# idgen53 in a fleet: a lease in datacenter 0 gives IDs, and any other is refused.
use strict;
use warnings FATAL => 'all';

use Idgen::Load;
use Idgen::Node;
use Idgen::Portable;
use Idgen::Registry;
use Idgen::Util qw(ascending doc_blocks duplicates wait_for);
use Test::More;

my ($datacenters) = (doc_blocks('docs/short-ids.md', 'sql'))[1] =~ /init[(](.*)[)];/;
my $registry = Idgen::Registry->create('registry', $datacenters);
my $unfit = $registry->add_registry('unfit', 'ARRAY[1]');
my @servers = map { Idgen::Node->create("server$_", kind => 'idgen53', registries => [$registry], conf => 'idgen.require_shared = on') } 1, 2;
my $portable = Idgen::Portable->create('portable', kind => 'idgen53');
my $refusal = qr/ID001: .* does not fit in 53 bits\nDETAIL: .* datacenter 1, .*\nHINT: .*idgen_registry[.]init[(]ARRAY\[0\][)]/;

sub join_from
{
	my ($database) = @_;
	my $row = $registry->operate(
		q{SELECT format('%s, %s, %L, %L', worker_id, sequence_bits, epoch, not_before) FROM idgen_registry.reserve('portable')}, $database);

	return $portable->error_of("SELECT idgen_portable.join_fleet($row)");
}

sub use_registry
{
	my ($server, $conninfo, $datacenter) = @_;

	$server->write_registries($conninfo);
	$server->reload;
	return $server->wait_for_status("datacenter = $datacenter");
}

like(join_from('unfit'), $refusal, 'the portable edition refuses a reservation in datacenter 1, with the cure');
is($portable->status('state, scope'), 'ready|database', 'the portable edition goes on as before after it refuses a reservation');
is(join_from('registry'), '', 'the portable edition joins a fleet with a reservation in datacenter 0');

my @loads = map { Idgen::Load->launch($_, 'SELECT unnest(idgen_next_batch(300))') } @servers, $portable;
$_->wait_for_ids for @loads;

my ($server) = @servers;
$server->sql('CREATE DATABASE long_ids');
$server->safe_psql('long_ids', 'CREATE EXTENSION idgen');
use_registry($server, $unfit, 1);
like($server->error_of("SELECT $_"), $refusal, "$_ refuses a lease in datacenter 1, with the cure") for 'idgen_next()', 'idgen_next_batch(9)';
like($server->status('state, lease_refusals > 0, last_error'), qr/^no_lease[|]t[|]The lease is in datacenter 1/,
	'idgen_status says why a lease in datacenter 1 makes no short IDs');
is($server->safe_psql('long_ids', 'SELECT state, (idgen_parts(idgen_next())).datacenter FROM idgen_status'),
	'ready|1', "a server's 64-bit IDs go on under a lease in datacenter 1");

$server->sql('CREATE TABLE outbox (id bigint PRIMARY KEY DEFAULT idgen_next()); INSERT INTO outbox VALUES (' . ($loads[0]->ids)[0] . ')');
is($server->sql('SELECT count(*) FROM idgen_poll(NULL::outbox, 0)'), 1, 'polling of short IDs goes on under a lease in datacenter 1');

wait_for('a refusal under load', sub { grep { /ID001/ } $loads[0]->errors });
use_registry($server, $registry, 0);
$_->wait_for_ids for @loads;
$_->stop for @loads;
is($server->status('state'), 'ready', 'short IDs resume under a lease that fits');
is(duplicates(map { $_->ids } @loads), 0, 'two servers and a portable database repeat no short ID');
is(scalar(grep { $_ >= 2**53 } map { $_->ids } @loads), 0, 'all short IDs of the fleet are below 2^53');
ok(ascending($loads[0]->ids), "a server's short IDs rise across its changes of lease");

done_testing();
