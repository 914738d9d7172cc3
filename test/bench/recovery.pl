# How soon one server makes IDs again.
use strict;
use warnings FATAL => 'all';

use Idgen::Bench qw(bench_node figure heading target);
use Idgen::Util qw(wait_for);
use List::Util qw(max);
use PostgreSQL::Test::Utils;

my $node = bench_node('node');

# From the log's own time to the end of the call.  The ID's time may lead the clock.
sub first_id_ms
{
	my ($server, $restart) = @_;
	my $offset = $server->log_size;

	$restart->();
	my ($ready) = wait_for('the server', sub { (slurp_file($server->logfile, $offset) =~ /^(\S+ \S+ \S+) .*ready to accept conn/m)[0] });
	return $server->sql("SET idgen.lease_wait = '1min'; SELECT date_part('epoch', clock_timestamp() - '$ready') * 1000 FROM idgen_next()");
}

heading('Time to the first ID, worst of five');
target('From accepting connections after a restart', max(map { first_id_ms($node, sub { $node->restart }) } 1 .. 5), 'ms', '<= 1000');

sub ms_to_an_id
{
	my ($server, $disturbance) = @_;

	return $server->sql(
		"SELECT clock_timestamp() AS started \\gset
		 SELECT $disturbance AS done \\gset
		 SELECT date_part('epoch', clock_timestamp() - :'started') * 1000 FROM idgen_next()");
}

sub promoted_ms
{
	my ($name) = @_;
	my $standby = $node->copy($name, has_streaming => 1);

	$standby->start;
	my $ms = ms_to_an_id($standby, 'pg_promote()');
	$standby->stop;
	return $ms;
}

target('From asking a standby to promote', max(map { promoted_ms("standby$_") } 1 .. 5), 'ms', '<= 2000');
figure('From terminating the background worker',
	max(map { ms_to_an_id($node, 'pg_terminate_backend(' . $node->keeper_pid . ', 5000)') } 1 .. 5), 'ms');
$node->stop;

heading('From accepting connections to the first ID, worst of 50 crashes in a row');
for my $case ([ 12, 1000 ], [ 16, 5000 ])
{
	my ($bits, $limit_ms) = @$case;
	my $server = bench_node("bits$bits", conf => "shared_buffers = 16MB\nidgen.sequence_bits = $bits");

	target("$bits sequence bits", max(map { first_id_ms($server, sub { kill 'KILL', $server->keeper_pid }) } 1 .. 50), 'ms', "<= $limit_ms");
	$server->stop;
}
