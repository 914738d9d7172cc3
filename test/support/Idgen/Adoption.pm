# Databases for the tests of idgen_migrate and idgen_partition_table, in which the role "owner" works.
package Idgen::Adoption;

use strict;
use warnings FATAL => 'all';

use Exporter qw(import);
use Idgen::Portable;
use Idgen::Process;
use PostgreSQL::Test::Utils qw(run_command);

our @EXPORT_OK = qw(new_database);

my $count = 0;

# A new database with idgen, in which the owner has run the SQL.
sub new_database
{
	my ($node, $sql) = @_;

	$node->{blank} //= do
	{
		my $blank = bless({ node => $node, name => 'template0' }, __PACKAGE__)->copy;

		$node->isa('Idgen::Portable') ? $blank->sql('\i ' . Idgen::Portable::script()) : $blank->sql('CREATE EXTENSION idgen');
		$blank->name;
	};
	return bless({ node => $node, name => $node->{blank} }, __PACKAGE__)->copy($sql);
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
	$dump =~ s/^CREATE (?:FUNCTION|PROCEDURE) public\.idgen_(?!log_).*?(?=^-- Name:)//msg;
	$dump =~ s/"checked_at": "[^"]*"//g;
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
		q{SELECT relname FROM pg_class WHERE relname ~ '^idgen_(shadow|log|old|index|parent|as_owner)_'
		  UNION ALL SELECT proname FROM pg_proc WHERE proname ~ '^idgen_log_'
		  UNION ALL SELECT tgname FROM pg_trigger WHERE tgname = 'idgen_migration'
		  UNION ALL SELECT conname FROM pg_constraint WHERE conname = 'idgen_first_partition' OR contype = 'f' AND NOT convalidated AND conparentid = 0
		  UNION ALL SELECT stage FROM idgen_migrations});
}

1;
