# The database of a real application, in which the role "app" owns everything and is no superuser.
package Application;

use strict;
use warnings FATAL => 'all';

use Exporter qw(import);
use Idgen::Node;
use Idgen::Portable;
use PostgreSQL::Test::Utils qw(slurp_file);
use Test::More;

our @EXPORT_OK = qw(in_each_edition);

my $servers = 0;

# Every primary key of one integer column, with whether idgen makes it and whether a sequence does.
my $keys = <<'SQL';
SELECT k.conrelid::regclass AS rel, a.attname,
       coalesce(pg_get_expr(d.adbin, d.adrelid) ~ 'idgen_next', false) AS is_adopted,
       pg_get_serial_sequence(k.conrelid::regclass::text, a.attname) IS NOT NULL AS is_serial
FROM pg_constraint k
JOIN pg_attribute a ON (a.attrelid, ARRAY[a.attnum]) = (k.conrelid, k.conkey)
LEFT JOIN pg_attrdef d ON (d.adrelid, d.adnum) = (a.attrelid, a.attnum)
WHERE k.contype = 'p' AND k.connamespace::regnamespace::text !~ '^(pg_|idgen_)'
SQL

# Calls the code with an empty database of each of APPLICATION_EDITIONS, which clients find through libpq's variables.
sub in_each_edition
{
	my ($name, $code) = @_;

	for my $edition (split ' ', $ENV{APPLICATION_EDITIONS})
	{
		my $server = 'server' . ++$servers;
		my $node = $edition eq 'C' ? Idgen::Node->create($server) : Idgen::Portable->create_empty($server);

		$node->sql('CREATE ROLE app LOGIN CREATEDB; CREATE DATABASE app OWNER app');
		local @ENV{qw(PGHOST PGPORT PGDATABASE PGUSER)} = ($node->host, $node->port, 'app', 'app');
		subtest "$name, " . $node->kind . ", $edition edition" => $code, bless { node => $node, name => 'app' }, __PACKAGE__;
		$node->stop;
	}
	return;
}

sub kind { return shift->{node}->kind; }

# The portable edition's file, or nothing in the C edition.
sub portable_file
{
	my ($self) = @_;
	return $self->{node}->isa('Idgen::Portable') ? slurp_file('build/' . $self->kind . '-portable.sql') : ();
}

# Another database of the same server.
sub beside
{
	my ($self, $name) = @_;
	return bless { %$self, name => $name }, __PACKAGE__;
}

sub sql
{
	my ($self, $sql) = @_;
	return $self->{node}->safe_psql($self->{name}, $sql, extra_params => [qw(-U app)]);
}

sub error_of
{
	my ($self, $sql) = @_;
	return $self->{node}->error_of("SET SESSION AUTHORIZATION app;\n$sql", $self->{name});
}

sub install
{
	my ($self) = @_;
	return $self->sql($self->portable_file // 'CREATE EXTENSION ' . $self->kind);
}

sub count_keys
{
	my ($self, $condition) = @_;
	return $self->sql("SELECT count(*) FROM ($keys) k WHERE $condition");
}

# The objects for which idgen_check() has an error.
sub errors
{
	my ($self) = @_;
	return $self->sql(q{SELECT string_agg(DISTINCT object, ' ' ORDER BY object) FROM idgen_check() WHERE severity = 'error'});
}

# Runs the calls that the errors' remedies name.
sub follow_remedies
{
	my ($self) = @_;
	my @calls = $self->sql(q{SELECT remedy FROM idgen_check() WHERE severity = 'error'}) =~ /\b(CALL [\w.]+[(][^)]*[)])/g;

	note $_ for @calls;
	return $self->sql(join ";\n", @calls);
}

sub revert_all
{
	my ($self) = @_;
	return $self->sql("SELECT format('CALL idgen_revert(%L, %L)', rel, attname) FROM ($keys) k WHERE is_adopted \\gexec");
}

# Whether a key is an ID of the last hour.
sub is_new_id
{
	my ($self, $id) = @_;
	return $self->sql("SELECT idgen_timestamp($id) BETWEEN now() - interval '1 hour' AND now() + interval '1 minute'") eq 't';
}

1;
