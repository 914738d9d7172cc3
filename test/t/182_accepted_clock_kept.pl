# idgen_accept_clock() sets the stored positions back, so that a stopped consumer misses no row
# however its database goes on.
use strict;
use warnings FATAL => 'all';

use Idgen::Consumers qw(consume_sql consume insert_notes);
use Idgen::Polling qw(in_each_edition);
use Idgen::Session;
use PostgreSQL::Test::Utils qw(run_command slurp_file);
use Test::More;

my $node;
my $hour = 3600;
my $create = q{CREATE TABLE outbox (id bigint PRIMARY KEY DEFAULT idgen_next(), note text); SELECT idgen_create_consumer('outbox', 'mailer');};
my $read_ahead = q{INSERT INTO outbox (note) VALUES ('future');} . consume_sql('outbox', 'mailer');

sub create_database
{
	my ($name) = @_;

	$node->sql("CREATE DATABASE $name OWNER owner");
	return $node->safe_psql($name, $node->name eq 'c' ? 'CREATE EXTENSION ' . $node->kind : 'SET ROLE owner;' . slurp_file($node->script));
}

# Returns the call's warnings.
sub accept_clock
{
	my ($offset) = @_;

	$node->set_clock($offset);
	return ($node->psql('postgres', 'SELECT idgen_accept_clock()', on_error_die => 1))[2];
}

sub restart_at
{
	my ($offset) = @_;

	$node->set_clock($offset);
	$node->restart;
	return $node->next_id;
}

sub stopped_consumers
{
	my $is_c = $node->name eq 'c';

	$node->sql("SET ROLE owner; $create");
	create_database('other') if $is_c;
	$node->set_clock($hour);
	$node->sql($read_ahead);
	$node->safe_psql('other', "$create $read_ahead") if $is_c;

	unlike(accept_clock(60), qr/could not/, 'a clock is accepted beside stopped consumers');
	insert_notes($node, 'outbox', 'first');
	my $dump = (run_command([ qw(pg_dump -t outbox*), $node->connstr('postgres') ]))[0];

	restart_at(120);
	$node->safe_psql('other', q{INSERT INTO outbox (note) VALUES ('first')}) if $is_c;
	restart_at(2 * $hour);
	is($node->safe_psql('other', consume_sql('outbox', 'mailer')), 'first future', 'a consumer misses no row in a database that was idle until a restart') if $is_c;

	create_database('restored');
	$node->safe_psql('restored', $dump);
	is($node->safe_psql('restored', consume_sql('outbox', 'mailer')), 'first future', 'a consumer misses no row in a dump that was taken after an accepted clock');

	for my $hours (3, 6)
	{
		$node->set_clock(($hours + 1) * $hour);
		$node->next_id;
		accept_clock($hours * $hour);
		restart_at(($hours + 2) * $hour);
	}
	return is(consume($node, 'outbox', 'mailer'), 'first future', 'a consumer that was stopped through three accepted clocks misses no row');
}

sub open_batch
{
	my $worker = Idgen::Session->new($node, 'postgres', 'owner');
	my $is_back = q{SELECT position < (SELECT max(id) FROM outbox) FROM outbox_positions};

	$node->set_clock(10 * $hour);
	insert_notes($node, 'outbox', 'later');
	$worker->sql('BEGIN; ' . consume_sql('outbox', 'mailer'));
	like(accept_clock(9 * $hour), qr/WARNING: +could not set back the consumers of table public.outbox/, 'accepting a clock does not wait for a batch that stays open');
	$worker->sql('COMMIT');
	$node->sql('SELECT idgen_accept_clock()');
	return is($node->sql($is_back), 't', 'a second call sets back the consumer that was in a batch');
}

in_each_edition(
	sub {
		($node) = @_;

		$node->sql('CREATE ROLE owner LOGIN; ALTER DATABASE postgres OWNER TO owner') if $node->name eq 'c';
		stopped_consumers();
		open_batch();
	},
	fake_clock => 1);

done_testing();
