# Databases for the tests of idgen_migrate and idgen_partition_table, in which the role "owner" works.
package Idgen::Adoption;

use strict;
use warnings FATAL => 'all';

use Exporter qw(import);
use Idgen::Portable;
use Idgen::Process;
use Idgen::Util qw(wait_for);
use PostgreSQL::Test::Utils qw(run_command);

our @EXPORT_OK = qw(new_database migrate wait_for_output outcome_of);

my $count = 0;
my $working_name = '^idgen_(copy|log|pending|mirror|old|index|statistics|parent|runner|as_owner)_';

# A new database with idgen, in which the owner has run the SQL.
sub new_database
{
	my ($node, $sql) = @_;

	$node->{blank} //= do
	{
		my $blank = bless({ node => $node, name => 'template0' }, __PACKAGE__)->copy;

		$node->isa('Idgen::Portable') ? $blank->sql('\i ' . $node->script) : $blank->sql('CREATE EXTENSION ' . $node->kind);
		$blank->name;
	};
	return bless({ node => $node, name => $node->{blank} }, __PACKAGE__)->copy($sql);
}

# The call for orders.id, with more arguments if any are given.
sub migrate
{
	my @arguments = @_;
	return 'CALL idgen_migrate(' . join(', ', q{'orders', 'id'}, @arguments) . ')';
}

# Waits for a process to print something, and dies if it fails first.
sub wait_for_output
{
	my ($process, $pattern) = @_;

	wait_for($pattern, sub { $process->output =~ /$pattern|ERROR: /m });
	return $process->output =~ $pattern || die $process->output;
}

# Waits for a process of start_call to end, and returns its errors and its warnings of a wrong copy.
sub outcome_of
{
	my ($process) = @_;

	wait_for('the end of the call', sub { $process->output =~ /^returned$|ERROR: /m });
	$process->finish;
	return join "\n", $process->output =~ /(ERROR: .*|WARNING: [^\n]* differs)/sg;
}

sub copy
{
	my ($self, $sql) = @_;
	my $copy = bless { %$self, name => 'copy' . ++$count }, __PACKAGE__;

	$self->{node}->sql("CREATE DATABASE $copy->{name} OWNER owner STRATEGY file_copy TEMPLATE $self->{name}");
	$copy->sql($sql) if $sql;
	return $copy;
}

sub name { return shift->{name}; }

# The same database on another server, such as a standby.
sub on
{
	my ($self, $node) = @_;
	return bless { %$self, node => $node }, __PACKAGE__;
}

sub as_superuser
{
	my ($self, $sql) = @_;
	return $self->{node}->safe_psql($self->{name}, "SET client_min_messages = error;\n$sql");
}

sub sql
{
	my ($self, $sql) = @_;
	return $self->as_superuser("SET SESSION AUTHORIZATION owner;\n$sql");
}

sub error_of
{
	my ($self, $sql) = @_;
	return $self->{node}->error_of("SET client_min_messages = error; SET SESSION AUTHORIZATION owner;\n$sql", $self->{name});
}

sub messages_of
{
	my ($self, $sql) = @_;
	return ($self->{node}->psql($self->{name}, "SET SESSION AUTHORIZATION owner;\n$sql", on_error_die => 1))[2];
}

# Runs the owner's statements in the background.
sub start
{
	my ($self, @statements) = @_;

	return Idgen::Process->start(
		[ qw(psql -XAtq -U owner -v ON_ERROR_STOP=1), (map { ('-c', $_) } @statements), $self->{node}->connstr($self->{name}) ]);
}

# Runs one call in the background, for outcome_of.
sub start_call
{
	my ($self, $call) = @_;
	return $self->start(q{SET application_name = 'call'}, $call, q{SELECT 'returned'});
}

# Starts a migration, and returns it and the session for whose snapshot it waits.
sub stall_on_snapshot
{
	my ($self, $call) = @_;
	my $report = $self->begin('SELECT 1', 'REPEATABLE READ');
	my $process = $self->start_call($call // migrate());

	wait_for_output($process, qr/waiting: Process \d+ has a snapshot/);
	return ($process, $report);
}

# Starts a migration, and returns it and the idle reader for whose lock on orders its swap waits.
sub stall_at_swap
{
	my ($self, $call) = @_;
	my ($process, $report) = $self->stall_on_snapshot($call);
	my $reader = $self->begin('LOCK orders IN ACCESS SHARE MODE');

	$report->quit;
	wait_for_output($process, qr/has a snapshot.*waiting: Table \S+ is in use/s);
	return ($process, $reader);
}

# Leaves finished copies, by giving up beside an old snapshot.
sub interrupt
{
	my ($self, $call) = @_;
	my $report = $self->begin('SELECT 1', 'REPEATABLE READ');
	my $error = $self->error_of(($call // migrate()) =~ s/[)]$/, retry_for => '0')/r);

	$report->quit;
	return $error =~ /55P03: could not replace table/ || die "it was not interrupted: $error";
}

# The name of a table's "copy", "log" or "pending" table.
sub working_table
{
	my ($self, $kind, $table) = @_;
	return $self->as_superuser("SELECT 'idgen_${kind}_' || '$table'::regclass::oid");
}

sub working_tables
{
	my ($self) = @_;
	return split /\n/, $self->as_superuser("SELECT oid::regclass FROM pg_class WHERE relkind = 'r' AND relname ~ '$working_name'");
}

sub key_type
{
	my ($self, $table) = @_;
	return $self->as_superuser("SELECT pg_typeof((NULL::@{[ $table // 'orders' ]}).id)");
}

# A session that has run the SQL in a transaction, which is still open.
sub begin
{
	my ($self, $sql, $level) = @_;
	my $session = $self->{node}->background_psql($self->{name});

	$session->query_safe('BEGIN ISOLATION LEVEL ' . ($level // 'READ COMMITTED') . "; $sql");
	return $session;
}

sub run_plan
{
	my ($self, $table, $column) = @_;
	return $self->sql("SELECT statement FROM idgen_migration_plan('$table', '@{[ $column // 'id' ]}') \\gexec");
}

# What pg_dump makes of the user's objects, as lines.
sub schema
{
	my ($self) = @_;
	my ($dump, $error) = run_command([ qw(pg_dump --schema-only --exclude-schema=idgen_*), $self->{node}->connstr($self->{name}) ]);

	die $error if $error =~ /error/;
	$dump =~ s/^CREATE (?:FUNCTION|PROCEDURE) public\.idgen_(?!log_|mirror_|old_).*?(?=^-- Name:)//msg;

	# A policy records when it last ran and when it was set, which differs between any two databases.
	$dump =~ s/"checked_at": "[^"]*"//g;
	$dump =~ s/"uncounted": "\{\(,\K\\"[^"]*"//g;
	return [ grep { /\S/ && !/^(?:--|\\(?:un)?restrict)/ } split /\n/, $dump ];
}

# A digest of the rows of these tables.
sub rows
{
	my ($self, @tables) = @_;
	return $self->as_superuser(join '', map { "SELECT count(*), md5(string_agg(t::text, '' ORDER BY t::text)) FROM $_ t;" } @tables);
}

# The names of what an unfinished migration leaves, and of the foreign keys that are not valid.
sub leftovers
{
	my ($self) = @_;

	return $self->as_superuser(
		qq{SELECT relname FROM pg_class WHERE relname ~ '$working_name'
		  UNION ALL SELECT proname FROM pg_proc WHERE proname ~ '$working_name'
		  UNION ALL SELECT stxname FROM pg_statistic_ext WHERE stxname ~ '$working_name'
		  UNION ALL SELECT conname FROM pg_constraint WHERE conname ~ '$working_name'
		  UNION ALL SELECT tgname FROM pg_trigger WHERE tgname IN ('idgen_migration', 'idgen_guard')
		  UNION ALL SELECT conname FROM pg_constraint WHERE conname = 'idgen_first_partition' OR contype = 'f' AND NOT convalidated AND conparentid = 0
		  UNION ALL SELECT stage FROM idgen_migrations});
}

1;
