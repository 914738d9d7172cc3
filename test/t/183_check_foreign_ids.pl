# idgen_check has an error for the keys that a dump of chosen tables brings from another kind of
# ID or epoch, and for a rule that narrows a key.
use strict;
use warnings FATAL => 'all';

use Idgen::Partitions qw(in_each_edition);
use PostgreSQL::Test::Utils qw(run_command slurp_file);
use Test::More;

my $node;
my %other = (idgen => 'idgen53', idgen53 => 'idgen');
my $findings = q{SELECT severity, object, problem FROM idgen_check()};

sub run_in
{
	my ($database, $sql) = @_;
	return $node->safe_psql($database, "SET client_min_messages = error; $sql");
}

sub restored_tables
{
	for my $kind (sort keys %other)
	{
		$node->sql("CREATE DATABASE $kind");
		run_in($kind, $node->isa('Idgen::Portable') ? slurp_file("build/$kind-portable.sql") : "CREATE EXTENSION $kind");

		# The backfill script gives rows with no time the second day of IDs.
		run_in(
			$kind,
			qq{CREATE TABLE of_$kind (id bigint PRIMARY KEY DEFAULT idgen_next());
			   INSERT INTO of_$kind VALUES (7), (idgen_backfill_id(idgen_timestamp(idgen_span('1 day')), 1)), (idgen_make(now(), 0, 0) & ~(1 << 17))});
		is(run_in($kind, $findings), '', "$kind: serial keys, backfilled IDs and new IDs give no finding");
	}

	for my $kind (sort keys %other)
	{
		my $table = "of_$other{$kind}";

		run_in($kind, (run_command([ qw(pg_dump -t), $table, $node->connstr($other{$kind}) ]))[0]);
		run_in($kind, "INSERT INTO $table DEFAULT VALUES");
		like(run_in($kind, $findings), qr/^error[|]public[.]$table[.]id[|].*$other{$kind}\b[^\n]*$/, "$kind: a table from $other{$kind} is an error, even after a new row");
		is(run_in($kind, "SELECT FROM idgen_accept_finding('$table.id'); $findings"), '', "$kind: the finding on a table from $other{$kind} can be accepted");
	}

	run_in('idgen', 'INSERT INTO of_idgen VALUES (9223372036854775807)');
	is(run_in('idgen', $findings), '', 'the highest bigint as the key of a special row gives no finding');

	run_in('idgen', q{INSERT INTO of_idgen VALUES (idgen_bound(now() + interval '400 days'))});
	return like(run_in('idgen', $findings), qr/^error[|]public[.]of_idgen[.]id[|].*earlier epoch/, 'a key from an earlier epoch is an error');
}

sub rules
{
	$node->sql(
		q{CREATE TABLE orders (id serial PRIMARY KEY, total bigint); CREATE TABLE log (subject int, amount int);
		  CREATE RULE logged AS ON DELETE TO orders DO ALSO INSERT INTO log (subject) VALUES (OLD.id);
		  CREATE RULE counted AS ON UPDATE TO orders DO ALSO INSERT INTO log (amount) VALUES (OLD.total);
		  CALL idgen_widen_all()});
	like($node->error_of('CALL idgen_migrate_all()'), qr/55000: .*[Rr]ule logged /s, 'a rule that copies a key into an int stops the switch');
	like($node->sql($findings), qr/^error[|]logged on public[.]orders[|][^\n]*$/, 'only the rule that uses a key has a finding');

	$node->sql(q{CALL idgen_widen('log', '{subject}')});
	is($node->sql($findings), '', 'widening the column that a rule fills cures its finding');
	return is($node->sql('CALL idgen_migrate_all(); INSERT INTO orders DEFAULT VALUES; DELETE FROM orders; SELECT count(*) FROM log'), 1, 'the cured rule works on IDs');
}

in_each_edition(
	sub {
		($node) = @_;

		subtest 'restored tables' => \&restored_tables;
		subtest 'rules' => \&rules;
	});

done_testing();
