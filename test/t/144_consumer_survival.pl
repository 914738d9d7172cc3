# Consumers miss nothing across renames, migrations, dumps and a failover.
use strict;
use warnings FATAL => 'all';

use Idgen::Consumers qw(consume_sql consume insert_notes wait_until_waiting);
use Idgen::Polling qw(in_each_edition);
use Idgen::Session;
use PostgreSQL::Test::Utils;
use Test::More;

my $node;

# A table whose consumer has read one row, and not the next
sub half_read
{
	my ($table, $columns) = @_;

	$node->sql("SET ROLE app; CREATE TABLE $table ($columns, note text); SELECT idgen_create_consumer('$table', 'worker');
	            GRANT SELECT ON $table TO worker; GRANT SELECT, UPDATE ON ${table}_positions TO worker");
	insert_notes($node, $table, qw(read unread));
	return consume($node, $table, 'worker', 1);
}

sub goes_on
{
	my ($server, $database, $table, $key, $event) = @_;
	my $run = sub { $server->safe_psql($database, @_) };

	$run->("INSERT INTO $table (note) VALUES ('new')");
	is($run->('SET ROLE worker; ' . consume_sql($table, 'worker')), 'unread new', "after $event, the consumer goes on where it was");
	return like($server->error_of("INSERT INTO $table ($key) VALUES (-1)", $database), qr/23514: .*could miss/, "after $event, the guard holds");
}

sub renames
{
	half_read('named', 'id bigint PRIMARY KEY DEFAULT idgen_next()');
	$node->sql(
		'CREATE SCHEMA moved AUTHORIZATION app; GRANT USAGE ON SCHEMA moved TO worker; ALTER TABLE named RENAME id TO key;
		 ALTER TABLE named_positions RENAME TO offsets; ALTER TABLE named RENAME TO renamed; ALTER TABLE renamed SET SCHEMA moved');
	return goes_on($node, 'postgres', 'moved.renamed', 'key', 'a rename of the table, its key and its positions');
}

sub migration
{
	half_read('narrow', 'id serial PRIMARY KEY, arrival bigint NOT NULL UNIQUE DEFAULT idgen_next()');
	my (undef, undef, $messages) = $node->psql('postgres', q{SET ROLE app; CALL idgen_migrate('narrow', 'id')}, on_error_die => 1);
	unlike($messages, qr/idgen_guard/, 'idgen_migrate has nothing to say of the guard');
	is($node->sql('SELECT DISTINCT pg_typeof(id) FROM narrow'), 'bigint', 'idgen_migrate replaces a table that has a consumer');
	return goes_on($node, 'postgres', 'narrow', 'arrival', 'idgen_migrate');
}

sub partitioning
{
	my $waiter = Idgen::Session->new($node, 'postgres', 'app');

	half_read('whole', 'id bigint PRIMARY KEY DEFAULT idgen_next()');
	$node->sql(q{SELECT idgen_create_consumer('whole', 'waiter', max(id)) FROM whole});
	my $old_table = $node->sql(q{SELECT 'whole'::regclass::oid});
	$waiter->start(consume_sql('whole', 'waiter', q{wait => '1 h'}));
	wait_until_waiting($node, $waiter);
	my (undef, undef, $messages) = $node->psql('postgres', q{SET ROLE app; CALL idgen_partition_table('whole', '1 day')}, on_error_die => 1);
	unlike($messages, qr/idgen_guard/, 'idgen_partition_table has nothing to say of the guard');
	is($waiter->finish, '', 'a consumer that waits while its table is replaced returns no row and no error');

	# A statement that was parsed just before the swap has the row type of the old table.
	like($node->error_of(consume_sql($node->sql("SELECT ${old_table}::regclass"), 'worker')), qr/55000: .*send the statement again/s,
		'a call that loses the race with the swap gets an error that workers retry');
	goes_on($node, 'postgres', 'whole', 'id', 'idgen_partition_table');
	return is($waiter->sql(consume_sql('whole', 'waiter')), 'new', 'the session that waited goes on with the new table');
}

sub dumps
{
	my $directory = PostgreSQL::Test::Utils::tempdir();
	my @restore = qw(pg_restore --exit-on-error);
	my %loads = (whole => [ [] ], parallel => [ ['--jobs=2'] ], halves => [ ['--schema-only'], ['--data-only'] ]);

	half_read('dumped', 'id bigint PRIMARY KEY DEFAULT idgen_next()');
	$node->sql(q{SET ROLE app; CALL idgen_partition_table('dumped', '1 day')});
	system_or_bail(qw(pg_dump -Fc -f), "$directory/dump", $node->connstr('postgres'));
	for my $load (sort keys %loads)
	{
		$node->sql("CREATE DATABASE $load");
		system_or_bail(@restore, @$_, '-d', $node->connstr($load), "$directory/dump") for @{ $loads{$load} };
		goes_on($node, $load, 'dumped', 'id', "the restore \"$load\"");
	}
	return;
}

# The standby lacks the last rows and the last batch, and its clock is slow.
sub lossy_failover
{
	half_read('failed', 'id bigint PRIMARY KEY DEFAULT idgen_next()');
	my $standby = $node->copy($node->name . '_standby', has_streaming => 1);
	$standby->start;
	$node->wait_for_catchup($standby);
	like($standby->error_of(consume_sql('failed', 'worker')), qr/25006: .*on the primary/s, 'a standby refuses to consume');
	is($standby->sql(q{SET ROLE app; SELECT lag > '0' FROM idgen_consumers WHERE source = 'failed'::regclass}), 't', 'a standby shows the lag');

	$standby->stop;
	insert_notes($node, 'failed', 'lost');
	consume($node, 'failed', 'worker');
	$node->crash;
	$standby->set_clock(-2);
	$standby->start;
	$standby->promote;
	goes_on($standby, 'postgres', 'failed', 'id', 'a failover that loses commits');
	return $standby->stop;
}

in_each_edition(
	sub {
		($node) = @_;
		$node->sql('CREATE ROLE app LOGIN; CREATE ROLE worker; GRANT CREATE ON SCHEMA public TO app');
		$_->() for \&renames, \&migration, \&partitioning, \&dumps, \&lossy_failover;
	},
	fake_clock => 1);

done_testing();
