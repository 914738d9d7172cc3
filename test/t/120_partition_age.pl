# Retention counts only the time that maintenance has seen pass, and only while keys carry the time.
use strict;
use warnings FATAL => 'all';

use Idgen::Partitions qw(in_each_edition set_day as_owner create_table maintain messages_of status resolve);
use Idgen::Portable;
use PostgreSQL::Test::Utils qw(run_command slurp_file);
use Test::More;

my $node;
my $policy = q{ahead => '1 day', retain => '4 days'};
my $unseen = qr/is kept, because maintenance has not seen the time in "retain" pass.*trust_clock/s;

sub run_on
{
	my ($table, @days) = @_;
	my $errors = '';

	for my $day (@days)
	{
		set_day($node, $day);
		$errors .= maintain($node, "'$table'");
	}
	$errors eq '' or die "a run failed: $errors";
	return;
}

sub rows_of
{
	my ($table, $condition) = @_;
	return $node->sql("SELECT count(*) FROM $table WHERE " . ($condition // 'true'));
}

# A table with a row in each of the last six hours, and a policy that trusts the clock
sub hourly_table
{
	my ($table, $retain) = @_;

	set_day($node, 0);
	create_table($node, $table, default => 1);
	return as_owner(
		$node,
		qq{SELECT idgen_create_partitions('$table', '1 hour', now() - interval '6 hours', now());
		   INSERT INTO $table SELECT id_on((0.01 - hour) / 24) FROM generate_series(0, 5) hour;
		   SELECT idgen_set_partitioning('$table', '1 hour', retain => $retain); CALL idgen_maintain('$table', trust_clock => true)});
}

sub long_jump
{
	create_table($node, 'timed', days => [ -4 .. 0 ], default => 1, policy => $policy);
	set_day($node, 3650);
	as_owner($node, 'INSERT INTO timed VALUES (id_on(3649.99))');
	like(messages_of($node, q{CALL idgen_maintain('timed')}), $unseen, 'a clock that is ten years ahead is reported');
	$node->crash;
	$node->start;
	run_on('timed', 3650, 3650);
	resolve($node, 'timed');
	is(rows_of('timed', 'id < id_on(1)'), 4, 'a jump of ten years counts for 26 hours, despite a crash, more runs and the remedy');
	is(status($node, 'timed', 'default_rows'), 0, 'new rows have their partitions after a jump of the clock');

	run_on('timed', 1);
	is(rows_of('timed', 'id < id_on(1)') . status($node, 'timed', 'kept'), 4, 'with the clock put right, the rest of the jump is forgotten');
	run_on('timed', 2 .. 6);
	is(rows_of('timed', 'id < id_on(1)'), 0, 'a table that gets no rows empties');

	as_owner($node, 'INSERT INTO timed VALUES (id_on(6))');
	run_on('timed', 100);
	is(rows_of('timed', 'id < id_on(7)'), 1, 'a server that was off for long keeps its last rows');
	is(maintain($node, q{'timed', trust_clock => true}) . rows_of('timed', 'id < id_on(7)'), 0, 'trust_clock counts all the time that has passed');

	as_owner($node, 'INSERT INTO timed VALUES (id_on(100))');
	run_on('timed', 200 .. 203);
	is(rows_of('timed', 'id < id_on(101)'), 1, 'a clock that stays ahead removes no row early');
	run_on('timed', 204);
	return is(rows_of('timed', 'id < id_on(101)'), 0, 'a clock that stays ahead removes rows in their time');
}

sub short_retention
{
	for my $hours (2, 5, 8, 25)
	{
		hourly_table("jump_$hours", q{'6 hours'});
		run_on("jump_$hours", $hours / 24, $hours / 24);
		is(rows_of("jump_$hours", 'id > id_on(-3 / 24.0)'), 4, "a clock $hours hours ahead removes no row younger than half of retain");
	}
	cmp_ok(rows_of('jump_8'), '<', 6, 'a clock 8 hours ahead does not stop the removal of older rows');

	hourly_table('swinging', q{'6 hours'});
	run_on('swinging', map { $_ / 24 } 8, 0, 8, -8, 0, 8);
	is(rows_of('swinging', 'id > id_on(-3 / 24.0)'), 4, 'jumps back and forth do not add up');

	hourly_table('added', 'NULL');
	set_day($node, 20 / 24);
	as_owner($node, q{SELECT idgen_set_partitioning('added', '1 hour', retain => '6 hours'); CALL idgen_maintain('added')});
	is(rows_of('added', 'id > id_on(-3 / 24.0)'), 4, 'a retention that is added under a wrong clock removes no young row');

	hourly_table('daily', q{'6 hours'});
	run_on('daily', 1 .. 3);
	return is(rows_of('daily'), 0, 'a job that runs less often than "retain" still removes rows');
}

sub first_policy
{
	set_day($node, 0);
	create_table($node, 'late', days => [ -4 .. 0, 60 ], default => 1);
	set_day($node, 60);
	like(messages_of($node, "SELECT idgen_set_partitioning('late', '1 day', $policy)"), qr/will drop no partition.*$unseen/s,
		'a first policy says that it keeps old partitions');
	run_on('late', 60, 61);
	is(rows_of('late'), 6, 'a first policy under a clock that is 60 days ahead drops no row');
	run_on('late', 62 .. 64, 64.1);
	return is(rows_of('late'), 1, q{a first policy's old partitions go once "retain" has passed});
}

sub longer_retention
{
	set_day($node, 0);
	create_table($node, 'longer', days => [0], policy => $policy);

	# The row that refers keeps a partition from before the jump, through more outages than the seal lists.
	as_owner($node, 'CREATE TABLE longer_pin (id bigint REFERENCES longer); INSERT INTO longer_pin SELECT id FROM longer');
	for my $day (map { 100 + 2 * $_ } 0 .. 10) { set_day($node, $day); maintain($node, q{'longer'}); }
	cmp_ok($node->sql(q{SELECT count(*) FROM unnest((idgen_internal.policy_of('longer')).uncounted)}), '<=', 8, "the policy's comment stays short");
	as_owner($node, q{DELETE FROM longer_pin; SELECT idgen_set_partitioning('longer', '1 day', '1 day', '30 days'); CALL idgen_maintain('longer')});
	return is(rows_of('longer'), 1, 'an old jump does not count towards a longer "retain"');
}

sub sequence_on_the_key
{
	my %changes = (
		serial => q{CREATE SEQUENCE serial_ids START %s; ALTER TABLE serial ALTER id SET DEFAULT nextval('serial_ids')},
		identity => 'ALTER TABLE identity ALTER id ADD GENERATED BY DEFAULT AS IDENTITY (START %s)');

	for my $table (sort keys %changes)
	{
		set_day($node, 0);
		create_table($node, $table, days => [0], policy => q{ahead => '1 day', retain => '2 days'});
		as_owner($node, sprintf $changes{$table}, $node->sql("SELECT max(id) + 1 FROM $table"));
		like(messages_of($node, "CALL idgen_maintain('$table')"), qr/WARNING: .*takes its values from a sequence/, "$table: the first run warns");

		run_on($table, 1, 2);
		set_day($node, 3);
		as_owner($node, "INSERT INTO $table DEFAULT VALUES");
		like(maintain($node, "'$table', trust_clock => true"), qr/55000: .*takes its values from a sequence/s, "$table: a run fails once a partition expires");
		is(rows_of($table), 2, "$table: the new row is kept");

		resolve($node, $table);
		set_day($node, 3.5);
		as_owner($node, "CALL idgen_maintain('$table', trust_clock => true)");
		run_on($table, 4.2, 5);
		like(rows_of($table) . status($node, $table, 'kept'), qr/^2.*from a sequence until/, "$table: the new row is kept after the remedy");
		run_on($table, 5.6);
		is(rows_of($table), 0, "$table: the new row goes when it is old");
	}

	set_day($node, 0);
	as_owner(
		$node,
		qq{CREATE DOMAIN counted AS bigint DEFAULT nextval('serial_ids'); CREATE TABLE by_domain (id counted) PARTITION BY RANGE (id);
		   CREATE TABLE by_time (id bigint DEFAULT idgen_bound(now()) + nextval('serial_ids') % 1000, n serial) PARTITION BY RANGE (id);
		   SELECT idgen_set_partitioning(t, '1 day', $policy) FROM unnest('{by_domain, by_time}'::regclass[]) t;
		   CALL idgen_maintain('by_domain'); CALL idgen_maintain('by_time')});
	as_owner(
		$node,
		qq{CREATE TABLE top (id bigint GENERATED BY DEFAULT AS IDENTITY, tenant int) PARTITION BY LIST (tenant);
		   CREATE TABLE below PARTITION OF top FOR VALUES IN (1) PARTITION BY RANGE (id);
		   SELECT idgen_set_partitioning('below', '1 day', $policy); CALL idgen_maintain('below')});
	like(status($node, 'below', 'kept, remedies'), qr/from a sequence.*ALTER TABLE public.top /, 'an identity on a table above stops retention');
	like(status($node, 'by_domain', 'kept'), qr/from a sequence/, "a domain's sequence stops retention");
	return is(status($node, 'by_time', 'kept'), '', 'a sequence in the low bits of an ID does not stop retention');
}

# Release 1.2 sets the policies.  One table is updated in place, and one after a jump of the clock.
sub policies_of_1_2
{
	my $old_script = (run_command([qw(gzip -dc test/releases/1.2.0/idgen-portable.sql.gz)]))[0];
	my $run = sub { $node->safe_psql('old', "SET client_min_messages = error; SET SESSION AUTHORIZATION owner;\n$_[0]") };
	my $counts = 'SELECT (SELECT count(*) FROM steady), (SELECT count(*) FROM jumped)';

	set_day($node, 0);
	$node->sql('CREATE DATABASE old OWNER owner');
	$run->($old_script);
	$run->(
		qq{CREATE TABLE $_ (id bigint PRIMARY KEY) PARTITION BY RANGE (id); ALTER TABLE $_ ENABLE ROW LEVEL SECURITY;
		   SELECT idgen_create_partitions('$_', '1 day', now() - interval '4 days', now());
		   INSERT INTO $_ SELECT idgen_bound(now() - day * interval '1 day') FROM generate_series(0, 4) day;
		   SELECT idgen_set_partitioning('$_', '1 day', $policy)}) for qw(steady jumped);
	for my $day (1, 2)
	{
		set_day($node, $day);
		$run->(q{CALL idgen_maintain('steady')});
	}
	like($node->error_of(q{CALL idgen_maintain('jumped')}, 'old'), qr/the clock may be/, '1.2 doubts the clock');
	is($run->($counts), '3|5', '1.2 has dropped two partitions');

	$run->(slurp_file(Idgen::Portable::script()));
	is($run->('SELECT count(remedies) FROM idgen_partitioning'), 0, 'the update discards the remedies of 1.2');
	set_day($node, 3);
	is($run->("CALL idgen_maintain(); $counts"), '2|4', 'retention goes on, and the stretch that 1.2 doubted does not count');
	return like($node->error_of('SET ROLE pg_read_all_data; TABLE steady_2040_06_15', 'old'), qr/cannot use a partition directly/,
		'the partitions of 1.2 are closed anew');
}

in_each_edition(
	sub {
		($node, my $edition) = @_;

		subtest 'a long jump' => \&long_jump;
		subtest 'short jumps and a short retention' => \&short_retention;
		subtest 'a first policy' => \&first_policy;
		subtest 'a retention that grows' => \&longer_retention;
		subtest 'a sequence on the key' => \&sequence_on_the_key;
		subtest 'policies that release 1.2 set' => \&policies_of_1_2 if $edition eq 'portable';
	},
	conf => 'autovacuum = off');

done_testing();
