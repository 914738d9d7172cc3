# The portable edition in a fleet: reserving a worker ID, and copies of its holder.
use strict;
use warnings FATAL => 'all';

use Idgen::Node;
use Idgen::Portable;
use Idgen::Registry;
use Idgen::Util qw(doc_blocks duplicates);
use PostgreSQL::Test::Utils;
use Test::More;

my $registry = Idgen::Registry->create('registry', q{'{3}', sequence_bits => 15});
my $node = Idgen::Portable->create('node', fake_clock => 1);
my ($recipe) = grep { /join_fleet/ } doc_blocks('docs/portable.md', 'sql');
my $copy_refused = qr/ID001: .*no worker ID is reserved for this database.*leave_fleet/s;

# Runs the manual's commands for a holder, and returns their warnings and errors.
sub join_fleet
{
	my ($holder, $commands) = @_;
	my @variables = ('registry=' . $registry->connstr('registry') . ' user=owner', 'database=' . $node->connstr('postgres') . ' user=owner');

	local $ENV{PGOPTIONS} = '-c client_min_messages=warning';
	my (undef, undef, $errors) = $node->psql(
		'postgres', ($commands // $recipe) =~ s/orders database/$holder/r,
		extra_params => [ map { ('-v', $_) } @variables ]);

	return $errors;
}

$node->as_owner('CREATE TABLE t (id bigint PRIMARY KEY DEFAULT idgen_next())');
is($node->status('scope, datacenter'), 'database|0', 'by default, IDs are unique within the database');

my $worker_id;
subtest 'joining' => sub {
	my $session = $node->background_psql('postgres');

	$node->set_clock(-1);
	my $before = $session->query_safe('SELECT idgen_next()');
	is(join_fleet('orders'), '', "the manual's commands run, under a clock that is behind the registry's");
	$worker_id = $registry->operate(q{SELECT worker_id FROM idgen_registry.leases WHERE host = 'orders'});
	is($node->status('state, scope, datacenter, worker_id'), "ready|fleet|3|$worker_id", 'the status shows the reserved worker ID');
	is($session->query_safe("SELECT worker_id, id > $before FROM idgen_next() id, idgen_parts(id, 15)"),
		"$worker_id|t", "an open session's IDs carry the reserved worker ID, with the registry's sequence bits, and go on rising");
	$session->quit;
	$node->set_clock('+0');

	like(join_fleet('orders'), qr/worker ID $worker_id is already reserved/, "a second run of the manual's commands is refused");
	is($node->status('worker_id'), $worker_id, 'a refused second run changes nothing');

	my $member = Idgen::Node->create('member', registries => [$registry], conf => 'idgen.sequence_bits = 15');
	is(duplicates(map { $_->ids(20_000) } $node, $member), 0, "a member's IDs differ from a C generator's");
	isnt($member->status('worker_id'), $worker_id, 'a C generator has another worker ID than the member');
	$member->stop;

	$node->restart;
	is($node->sql('SELECT worker_id FROM idgen_parts(idgen_next())'), $worker_id, 'a restart keeps the reservation');
};

subtest 'wrong arguments' => sub {
	my %errors = (
		q{NULL, 15, '2020-01-01 00:00+00', now()} => qr/22004/,
		q{128, 15, '2020-01-01 00:00+00', now()} => qr/22023: worker_id 128 is out of range/,
		q{12, 7, '2020-01-01 00:00+00', now()} => qr/22023: sequence_bits 7/,
		q{12, 15, '2010-01-01 00:00+00', now()} => qr/22023: .*another epoch/,
		q{12, 15, '2020-01-01 00:00+00', now() + '1 h'} => qr/ID002: .*behind the reservation/,
		q{12, 15, '2020-01-01 00:00+00', 'infinity'} => qr/ID003/);

	like($node->error_of("SELECT idgen_portable.join_fleet($_)"), $errors{$_}, "join_fleet($_) is refused") for sort keys %errors;
	like($node->error_of('SELECT idgen_portable.configure(sequence_bits => 12)'), qr/55000: .*in a fleet/, 'a member of a fleet cannot change its sequence bits');
};

subtest 'a restored dump, and a copy of the database' => sub {
	my $dump = PostgreSQL::Test::Utils::tempdir() . '/dump';

	system_or_bail('pg_dump', '-f', $dump, $node->connstr('postgres'));
	$node->safe_psql('template1', 'CREATE DATABASE restored OWNER owner; CREATE DATABASE copy TEMPLATE postgres');
	$node->as_owner("\\i $dump", 'restored');
	for my $database (qw(restored copy))
	{
		like($node->error_of('INSERT INTO t DEFAULT VALUES', $database), $copy_refused, "$database: a copy of a member makes no ID");
		is($node->as_owner('SELECT state, worker_id, lease_refusals FROM idgen_status', $database), 'no_lease||1', "$database: idgen_status shows that a copy makes no ID");
	}

	my $session = $node->background_psql('restored', on_error_stop => 0);
	$session->query('SELECT idgen_next()');
	$session->{stderr} = '';
	$node->as_owner('SELECT idgen_portable.leave_fleet()', 'restored');
	is($session->query_safe('SELECT datacenter FROM idgen_parts(idgen_next())'), 0, 'once a copy has left the fleet, even an open session goes on');
	$session->quit;
};

subtest 'a restored dump of the extension, which holds no settings' => sub {
	my $dump = PostgreSQL::Test::Utils::tempdir() . '/dump';

	$node->as_owner('CREATE DATABASE original; CREATE DATABASE moved');
	my (undef, undef, $notice) = $node->psql('original',
		q{SET ROLE owner; CREATE EXTENSION idgen; SELECT idgen_portable.join_fleet(77, 12, '2020-01-01 00:00+00', now())});
	like($notice, qr/NOTICE: +after a failover/, 'joining says what a failover will do');
	system_or_bail('pg_dump', '-f', $dump, $node->connstr('original'));
	$node->as_owner("\\i $dump", 'moved');
	$node->as_owner('SELECT idgen_portable.configure(sequence_bits => 10)', 'moved');
	like($node->error_of('SELECT idgen_next()', 'moved'), qr/ID001: .*holder of worker ID 77/s, 'a restored member does not leave the fleet silently');
	$node->as_owner('SELECT idgen_portable.leave_fleet()', 'moved');
	is($node->as_owner('SELECT datacenter FROM idgen_parts(idgen_next())', 'moved'), 0, 'a restored member leaves the fleet when it is told to');
};

sub promoted_standby
{
	my ($name) = @_;
	my $standby = $node->copy($name, has_streaming => 1);

	$standby->start;
	my $session = $standby->background_psql('postgres', on_error_stop => 0);
	$session->query('SELECT idgen_next()');
	$session->{stderr} = '';
	$standby->promote;

	# This session was open before the timeline changed.
	my $result = $session->query('SELECT worker_id FROM idgen_parts(idgen_next())') || $session->{stderr};
	$session->quit;
	$standby->stop('immediate');
	return $result;
}

subtest 'a promoted standby' => sub {
	like(promoted_standby('strict'), qr/no worker ID is reserved/, "a member's promoted standby makes no ID");
	$node->as_owner("SELECT idgen_portable.join_fleet($worker_id, 15, '2020-01-01 00:00+00', now(), follow_failover => true)");
	is(promoted_standby('following'), $worker_id, 'a promoted standby keeps the worker ID with follow_failover');
};

subtest 'a clock that was ahead' => sub {
	$node->set_clock('+3600');
	$node->next_id;
	$node->set_clock('+0');
	like($node->error_of('SELECT idgen_accept_clock()'), qr/ID001: cannot accept the clock on a reserved worker ID/, 'a clock is not accepted on a reserved worker ID');

	my $cure = $recipe =~ s/SELECT idgen_portable.join_fleet.*/BEGIN; SELECT idgen_portable.leave_fleet(); SELECT idgen_accept_clock(); $& COMMIT;/r;
	like(join_fleet('orders, again', $cure), qr/\A(?!.*ERROR).*new IDs sort before/s, 'a clock is accepted with a new reservation, as the hint says');
	is($node->sql("SELECT datacenter, worker_id <> $worker_id FROM idgen_parts(idgen_next())"), '3|t', 'after an accepted clock, IDs have the worker ID of the new reservation');
};

subtest 'leaving' => sub {
	my $reserved = $node->status('worker_id');
	my $last = $node->next_id;

	$node->as_owner('SELECT idgen_portable.leave_fleet(); SELECT idgen_portable.leave_fleet()');
	is($node->status('state, scope, datacenter'), 'ready|database|0', 'a database that has left the fleet is on its own again');
	cmp_ok($node->next_id, '>', $last, 'IDs go on rising after the database leaves the fleet');
	is($registry->operate("SELECT idgen_registry.free_worker($reserved) > '" . $node->sql("SELECT idgen_timestamp($last)") . q{'}),
		't', 'the worker ID comes free after its last use');
};

subtest 'a server that hides its timeline and its identifier' => sub {
	$node->sql('REVOKE ALL ON FUNCTION pg_walfile_name, pg_control_system FROM PUBLIC');
	like(join_fleet('hidden'), qr/WARNING: +this server does not show its timeline/, 'a server that hides its timeline joins with a warning');
	is($node->sql('SELECT datacenter FROM idgen_parts(idgen_next())'), 3, 'a server that hides its timeline makes IDs in a fleet');
};

done_testing();
