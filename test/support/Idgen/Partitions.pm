# Servers for the tests of partition maintenance.  Their clock starts at noon on
# 2040-06-15, and the role "owner", which is no superuser, owns the tables.
package Idgen::Partitions;

use strict;
use warnings FATAL => 'all';

use Exporter qw(import);
use Idgen::Node;
use Idgen::Portable;
use Idgen::Process;
use Test::More ();
use Time::Local qw(timegm_modern);

our @EXPORT_OK = qw(in_each_edition start_server set_day as_owner error_as_owner create_table days_of hold
  maintain messages_of status resolve start_psql trust_clock default_of);

my $noon = timegm_modern(0, 0, 12, 15, 5, 2040);

# Runs the tests on a new server of each edition in TOOL_EDITIONS.  The options are those of Idgen::Node.
sub in_each_edition
{
	my ($tests, %options) = @_;

	for my $edition (split q{ }, $ENV{TOOL_EDITIONS} // 'C portable')
	{
		my $node = start_server($edition, $edition, %options);

		Test::More::subtest("$edition edition" => $tests, $node, $edition);
		$node->stop('immediate');
	}
	return;
}

sub start_server
{
	my ($edition, $name, %options) = @_;
	my $node = ($edition eq 'C' ? 'Idgen::Node' : 'Idgen::Portable')->create($name, fake_clock => 1, %options);

	set_day($node, 0);
	$node->sql('CREATE ROLE owner LOGIN; ALTER DATABASE postgres OWNER TO owner') if $edition eq 'C';
	as_owner(
		$node,
		q{CREATE FUNCTION id_on(day numeric, n int DEFAULT 0) RETURNS bigint
		  RETURN idgen_bound(timestamptz '2040-06-15 12:00+00' + day * interval '24 hours') + n});
	return $node;
}

# Sets the clock to that many days after the first noon, from where it runs on.
sub set_day
{
	my ($node, $day) = @_;
	return $node->set_clock($noon + $day * 86_400 - time);
}

sub as_owner
{
	my ($node, $sql) = @_;
	return $node->sql($sql, extra_params => [qw(-U owner)]);
}

sub error_as_owner
{
	my ($node, $sql) = @_;
	return $node->error_of("SET SESSION AUTHORIZATION owner;\n$sql");
}

# The notices and warnings that the SQL raises; it must succeed.
sub messages_of
{
	my ($node, $sql) = @_;
	return ($node->psql('postgres', "SET SESSION AUTHORIZATION owner;\n$sql", on_error_die => 1))[2];
}

# Runs maintenance, and returns its error or ''.
sub maintain
{
	my ($node, $arguments) = @_;
	return error_as_owner($node, 'CALL idgen_maintain(' . ($arguments // '') . ')');
}

sub status
{
	my ($node, $table, $columns) = @_;
	return as_owner($node, "SELECT $columns FROM idgen_partitioning WHERE parent = '$table'::regclass");
}

# Runs the statements that idgen_partitioning offers for a table.
sub resolve
{
	my ($node, $table) = @_;
	return as_owner($node, "SELECT DISTINCT unnest(remedies) FROM idgen_partitioning WHERE parent = '$table'::regclass \\gexec");
}

sub start_psql
{
	my ($node, @statements) = @_;
	return Idgen::Process->start(
		[ qw(psql -XAtq -v ON_ERROR_STOP=1 -v VERBOSITY=verbose), (map { ('-c', $_) } @statements), $node->connstr('postgres') ]);
}

# The SQL that does what "trust_clock" does to a policy, without the rest of a run.
sub trust_clock
{
	my ($table) = @_;
	return "SELECT FROM idgen_internal.write_seal(idgen_internal.observe(idgen_internal.policy_of('$table'), true));";
}

sub default_of
{
	my ($node, $table) = @_;
	return $node->sql("SELECT partition FROM idgen_partitions('$table') WHERE is_default");
}

# Creates a partitioned table.  Options:
#   columns  more than id and note
#   days     the days that get a partition, with one row each
#   default  add a default partition
#   policy   the arguments of idgen_set_partitioning that follow the step; the policy trusts the clock
sub create_table
{
	my ($node, $table, %options) = @_;
	my $columns = join ', ', 'id bigint PRIMARY KEY', 'note text', $options{columns} // ();
	my $days = join ',', @{ $options{days} // [] };
	my $sql = qq{
		CREATE TABLE $table ($columns) PARTITION BY RANGE (id);
		SELECT FROM unnest('{$days}'::int[]) day, idgen_timestamp(id_on(day)) t, idgen_create_partitions('$table', '1 day', t, t + '1 ms');
		INSERT INTO $table (id) SELECT id_on(day - 0.01) FROM unnest('{$days}'::int[]) day;};

	$sql .= "CREATE TABLE ${table}_default PARTITION OF $table DEFAULT;" if $options{default};
	$sql .= "SELECT FROM idgen_set_partitioning('$table', '1 day', $options{policy});" . trust_clock($table) if $options{policy};
	return as_owner($node, $sql);
}

# The days that have a partition, counted from the first.
sub days_of
{
	my ($node, $table) = @_;

	return $node->sql(
		qq{SELECT string_agg((from_time::date - '2040-06-15')::text, ' ') FROM idgen_partitions('$table') WHERE isfinite(from_time)});
}

# Returns a session that has run the SQL, and keeps its locks until it quits.
sub hold
{
	my ($node, $sql) = @_;
	my $session = $node->background_psql('postgres');

	$session->query_safe("BEGIN; $sql");
	return $session;
}

1;
