# Compares a migrated database with its twin, which got a plain ALTER TABLE: what each role can see
# and do there, and what pg_dump makes of it.
package Idgen::MigrationCampaign::Twin;

use strict;
use warnings FATAL => 'all';

use Carp;
use Idgen::MigrationCampaign::Schema qw(%LANE $COLUMNS);
use Idgen::Session;
use List::Util qw(uniq);
use PostgreSQL::Test::Utils qw(run_command);

my $wide_key = 5_000_000_000;

# Migrates the database "twin" by hand, and notes how it behaves.
sub new
{
	my ($class, $node, $schema) = @_;
	my $self = bless { node => $node, schema => $schema }, $class;

	Idgen::Session->new($node, 'twin', 'admin')->sql($schema->plain_migration);
	$self->{outcomes} = $self->outcomes('twin');
	$self->{definitions} = $self->definitions('twin');
	return $self;
}

sub table_probes
{
	my ($self, $table) = @_;
	my $key = $self->{schema}->key_of($table);
	my $insert = sub {
		my %row = (key => $table eq 'orders' ? $wide_key : 2, slot => -1, email => 'new@x', @_);
		return "INSERT INTO $table ($key, $COLUMNS) VALUES ($row{key}, $LANE{fixed}, 9, -1, $row{slot}, 0, '$row{email}', '')";
	};

	return (
		"TABLE $table",
		"SELECT $key, pg_typeof($key) FROM $table",
		$insert->(),
		$insert->(key => 'DEFAULT'),
		$insert->(key => q{idgen_bound(now() + interval '2 days')}),
		$insert->(key => 4),
		$insert->(slot => 2),
		$insert->(email => 'ANN@X'),
		"UPDATE $table SET amount = 20",
		"UPDATE $table SET amount = 60 WHERE n = 1",
		"UPDATE $table SET email = upper(email)",
		"UPDATE $table SET tags = 'rank=>1' WHERE n = 4",
		"UPDATE $table SET $key = $wide_key WHERE n = 2",
		"DELETE FROM $table",
		"COMMENT ON COLUMN $table.n IS 'only the owner may'");
}

# The outcome of each probe for each role: an error's code, the rows read, or the rows that a write
# leaves.  Probes see only the rows that the workload never changes, and are rolled back.
sub outcomes
{
	my ($self, $database) = @_;
	my $schema = $self->{schema};
	my @tables = ($schema->tables, 'audit');
	my $probes = join ', ', map { "\$probe\$$_\$probe\$" } (map { $self->table_probes($_) } $schema->tables), $schema->feature_probes;
	my $contents = join ' UNION ALL ', map { "SELECT '$_' || r::text FROM $_ r WHERE lane = $LANE{fixed}" } @tables;
	my $printed = Idgen::Session->new($self->{node}, $database, 'admin')->sql(
		$schema->search_path . qq{
		CREATE FUNCTION pg_temp.outcome(role text, probe text) RETURNS text LANGUAGE plpgsql AS \$\$
		DECLARE
			result text;
		BEGIN
			PERFORM set_config('role', role, true);
			IF probe ~ '^(SELECT|TABLE)' THEN
				EXECUTE format('SELECT string_agg(r::text, '' '' ORDER BY r::text) FROM (%s) r', probe) INTO result;
			ELSE
				EXECUTE probe;
				SET CONSTRAINTS ALL IMMEDIATE;
				RESET ROLE;
				SELECT string_agg(content, ' ' ORDER BY content) INTO result
				FROM (SELECT regexp_replace(content, '[0-9]{17,}', 'new ID', 'g') FROM ($contents) raw (content)) masked (content);
			END IF;
			RAISE SQLSTATE 'UNDO0';
		EXCEPTION
			WHEN SQLSTATE 'UNDO0' THEN RETURN coalesce(result, 'no rows');
			WHEN OTHERS THEN RETURN 'error ' || SQLSTATE;
		END \$\$;
		BEGIN;
		SET LOCAL session_replication_role = replica;
		@{[ map { "DELETE FROM $_ WHERE lane <> $LANE{fixed};" } @tables ]}
		SET LOCAL session_replication_role = origin;
		SELECT format(E'%s runs "%s"\\t%s', role, probe, pg_temp.outcome(role, probe))
		FROM unnest('{@{[ $schema->owner ]},web,reader,analyst,stranger}'::text[]) role CROSS JOIN unnest(ARRAY[$probes]) probe;
		ROLLBACK});

	return { map { split /\t/, $_, 2 } split /\n/, $printed };
}

# The entries of a dump by kind and name, less those of idgen, its record of the key, and the key's old sequence.
sub definitions
{
	my ($self, $database) = @_;
	my ($dump, $error) = run_command([ qw(pg_dump --schema-only --schema), $self->{schema}->name, $self->{node}->connstr($database) ]);
	my (undef, @entries) = split /^-- Name: /m, $dump;
	my %definitions;

	croak "could not dump $database: $error" if $error =~ /error/ || !@entries;
	for my $entry (@entries)
	{
		my ($name, $kind, $text) = $entry =~ /\A(.*?); Type: (.*?);.*?\n(.*)/s;

		next if $name =~ /\bidgen_|orders_id_seq/ || $text =~ /^COMMENT ON CONSTRAINT orders_pkey .* IS 'idgen key [^\n]*';$/m;
		$text =~ s/\nidgen key .*(?=';$)//m;
		my @lines = grep { !/^(?:--|\\unrestrict|SET default_)/ } split /\n/, $text;

		# The order of grants means nothing.
		$definitions{"$kind $name"} = join ' ', map { split ' ' } $kind eq 'ACL' ? sort @lines : @lines;
	}
	return \%definitions;
}

sub compare
{
	my ($actual, $expected, @names) = @_;

	return map { "$_: got " . ($actual->{$_} // 'nothing') . "\n  but the twin has " . ($expected->{$_} // 'nothing') }
	  grep { ($actual->{$_} // '') ne ($expected->{$_} // '') } sort @names;
}

# How many probes there are, and how many of them fail in the twin.
sub probe_counts
{
	my ($self) = @_;
	my @outcomes = values %{ $self->{outcomes} };

	return (scalar @outcomes, scalar grep { /^error/ } @outcomes);
}

sub behavior_differences
{
	my ($self, $database) = @_;
	return compare($self->outcomes($database), $self->{outcomes}, keys %{ $self->{outcomes} });
}

# Partitioning adds tables and changes how "orders" and its indexes are written; the rest must stay.
sub definition_differences
{
	my ($self, $database, $is_partitioned) = @_;
	my ($actual, $expected) = ($self->definitions($database), $self->{definitions});

	return compare($actual, $expected, uniq keys %$actual, keys %$expected) unless $is_partitioned;
	s/ ONLY / /g for values %$actual, values %{ $expected = {%$expected} };
	return compare($actual, $expected, grep { $_ ne 'TABLE orders' } keys %$expected);
}

1;
