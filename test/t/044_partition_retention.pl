# Retention loses no row that it must keep, and holds nobody up.
use strict;
use warnings FATAL => 'all';

use Idgen::Partitions qw(in_each_edition set_day as_owner error_as_owner create_table days_of hold);
use Idgen::Process;
use Test::More;

my $node;
my $policy = q{ahead => '1 day', retain => '4 days'};

sub maintain
{
	my ($arguments) = @_;
	return error_as_owner($node, "CALL idgen_maintain($arguments)");
}

sub start_psql
{
	my (@statements) = @_;
	return Idgen::Process->start([ qw(psql -XAtq -v ON_ERROR_STOP=1), (map { ('-c', $_) } @statements), $node->connstr('postgres') ]);
}

sub wait_for_retry
{
	return $node->wait_until(q{EXISTS (SELECT FROM pg_stat_activity WHERE wait_event = 'PgSleep')});
}

sub expiry
{
	create_table($node, 'logs', days => [ -6 .. 0 ], policy => $policy);
	$node->set_clock('2040-06-14 23:59:59.9999');
	is(maintain(q{'logs'}), '', 'a run just before midnight');
	is(days_of($node, 'logs'), join(' ', -5 .. 1), 'keeps the partition whose last row could be younger than "retain"');
	$node->set_clock('2040-06-15 00:00:00');
	is(as_owner($node, q{SELECT action, partition FROM idgen_maintenance_plan('logs')}), 'drop|public.logs_2040_06_10', 'it is due at midnight');
	maintain(q{'logs'});
	is(days_of($node, 'logs'), join(' ', -4 .. 1), 'and dropped');
	set_day($node, 0);

	create_table($node, 'archived', days => [ -6, 0 ], policy => "$policy, detach => true");
	is(maintain(q{'archived'}) . maintain(q{'archived'}), '', 'with detach');
	is(days_of($node, 'archived'), join(' ', -4 .. 1), 'an expired partition leaves the table');
	return is($node->sql('SELECT count(*) FROM archived_2040_06_09'), 1, 'and keeps its rows');
}

sub serial_keys
{
	create_table($node, $_, days => [0], default => 1, policy => $policy) for qw(from_min from_one);
	as_owner(
		$node,
		q{CREATE TABLE from_min_old PARTITION OF from_min FOR VALUES FROM (MINVALUE) TO (id_on(-100));
		  CREATE TABLE from_one_old PARTITION OF from_one FOR VALUES FROM (1) TO (id_on(-100));
		  INSERT INTO from_min VALUES (1), (id_on(-200)); INSERT INTO from_one VALUES (-1), (4000000000), (id_on(-50))});
	is(maintain(q{'from_min'}) . maintain(q{'from_one'}), '', 'are no error');
	return is($node->sql('SELECT id FROM (TABLE from_min UNION ALL TABLE from_one) t WHERE id < id_on(-1) ORDER BY id'),
		$node->sql('VALUES (-1), (1), (4000000000), (id_on(-200))'),
		'and stay, while an expired row of the default partition goes');
}

sub foreign_keys
{
	create_table($node, 'posts', columns => 'reply_to bigint REFERENCES posts', days => [ -8 .. -5, 0 ], policy => $policy);
	as_owner(
		$node,
		q{CREATE TABLE likes (post bigint REFERENCES posts ON DELETE CASCADE); INSERT INTO likes VALUES (id_on(-7.01));
		  CREATE VIEW sixth AS TABLE posts_2040_06_09});

	is(as_owner($node, q{SELECT action, note FROM idgen_maintenance_plan('posts') WHERE note IS NOT NULL}),
		'keep|rows of table public.likes refer to it', 'the plan says what is kept');
	my $error = maintain(q{'posts'});
	like($error, qr/23503: .*posts_2040_06_08 is kept, because rows of table public.likes refer to it/s, 'a partition that is referred to is reported');
	like($error, qr/posts_2040_06_09 is kept, because other objects depend on it. view public.sixth/, 'so is one that a view uses');
	unlike($error, qr/CASCADE/, 'with no hint to cascade');
	is(days_of($node, 'posts'), join(' ', -7, -6, -4 .. 1), 'the others are dropped');
	like($node->error_of('INSERT INTO likes VALUES (1)'), qr/23503/, 'and the foreign key survives');

	$node->sql('CREATE ROLE other; ALTER TABLE likes OWNER TO other, ENABLE ROW LEVEL SECURITY; GRANT ALL ON likes TO owner');
	like(maintain(q{'posts'}), qr/likes, which belongs to role other/, "references in another role's table");
	$node->sql('ALTER TABLE likes OWNER TO owner, FORCE ROW LEVEL SECURITY');
	like(maintain(q{'posts'}), qr/row-level security/, 'or behind row security');
	is($node->sql('SELECT count(*) FROM likes JOIN posts ON id = post'), 1, 'are not overlooked');

	$node->sql('DELETE FROM likes; ALTER TABLE likes NO FORCE ROW LEVEL SECURITY; DROP VIEW sixth');
	is(maintain(q{'posts'}) . days_of($node, 'posts'), join(' ', -4 .. 1), 'once nothing refers to them, they go');

	create_table($node, 'a_heads', days => [ -6, 0 ], policy => $policy);
	create_table($node, 'b_lines', columns => 'FOREIGN KEY (id) REFERENCES a_heads', days => [ -6, 0 ], policy => $policy);
	is(maintain('') . days_of($node, 'a_heads'), join(' ', -4 .. 1), 'tables that expire together take one run');

	create_table($node, 'c_heads', days => [ -6, 0 ], policy => "$policy, detach => true");
	create_table($node, 'd_lines', columns => 'FOREIGN KEY (id) REFERENCES c_heads', days => [ -6, 0 ], policy => "$policy, detach => true");
	is(maintain('') . days_of($node, 'c_heads'), join(' ', -4 .. 1), 'also when they are detached');
	return is($node->sql('SELECT count(*) FROM c_heads_2040_06_09 JOIN d_lines_2040_06_09 USING (id)'), 1, 'and keep their rows');
}

sub interrupted_detach
{
	for my $case ([ 'expired', '09', join(' ', -4 .. 1), '' ], [ 'young', '13', join(' ', -4 .. 1), 'young_2040_06_13' ])
	{
		my ($table, $day, $days, $left) = @$case;

		create_table($node, $table, days => [ -6, -4 .. 0 ], policy => $policy);
		my $reader = hold($node, "SELECT FROM $table");
		like($node->error_of("SET lock_timeout = '10ms'; ALTER TABLE $table DETACH PARTITION ${table}_2040_06_$day CONCURRENTLY"),
			qr/55P03/, "$table: a detach times out behind a reader");
		$reader->quit;
		is(maintain("'$table'") . days_of($node, $table), $days, "$table: the next run finishes it");
		is($node->sql("SELECT to_regclass('${table}_2040_06_$day')"), $left, "$table: and drops it only if it has expired");
	}

	create_table($node, 'saved', days => [ -6, -4 .. 0 ], policy => $policy);
	my $reader = hold($node, 'LOCK ONLY saved IN ACCESS SHARE MODE');
	my $operator = start_psql('ALTER TABLE saved DETACH PARTITION saved_2040_06_09 CONCURRENTLY');
	$node->wait_until(q{EXISTS (SELECT FROM pg_locks WHERE NOT granted)});
	maintain(q{'saved'});
	$reader->quit;
	return is($operator->finish . ' ' . $node->sql('SELECT count(*) FROM saved_2040_06_09'), '0 1', 'a detach that is still running is left alone');
}

sub long_reader
{
	create_table($node, 'busy', days => [ -6, -4 .. 0 ], default => 1, policy => $policy);
	my $reader = hold($node, 'SELECT FROM busy');

	like(maintain(q{'busy', retry_for => '0'}), qr/55P03: .*could not get the locks to change table public.busy/s, 'a run gives up');
	my $run = start_psql(q{CALL idgen_maintain('busy', retry_for => '1 hour')});
	wait_for_retry();
	is($node->error_of(join "\n", map { "INSERT INTO busy VALUES (id_on(0, $_)); SELECT pg_sleep(0.02);" } 1 .. 40),
		'', 'inserts pass while it retries, though the reader never ends');
	$node->sql(q{SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE query LIKE 'CALL%'});
	isnt($run->finish, 0, 'it can be killed');

	$run = start_psql(q{CALL idgen_maintain('busy', retry_for => '1 hour')});
	wait_for_retry();
	$reader->quit;
	is($run->finish . ' ' . days_of($node, 'busy'), join(' ', 0, -4 .. 1), 'and the next one finishes when the reader does');

	# A writer that waits for the default partition would keep the policy from being stored.
	create_table($node, 'fresh', default => 1);
	my $writer = hold($node, 'LOCK ONLY fresh IN ROW EXCLUSIVE MODE');
	$run = start_psql(q{SELECT idgen_set_partitioning('fresh', '1 day', '1 day')});
	wait_for_retry();
	is($node->error_of(q{SET lock_timeout = '5s'; INSERT INTO fresh VALUES (id_on(0))}), '', 'declaring a policy holds no lock between attempts');
	$writer->quit;
	return is($run->finish . maintain(q{'fresh'}) . ' ' . days_of($node, 'fresh'), '0 0 1', 'and succeeds');
}

sub changed_meanwhile
{
	for my $case (
		[ 'a longer retention', q{SELECT idgen_set_partitioning('changed', '1 day', '1 day', '9 days')} ],
		[ 'a policy that is unset', q{SELECT idgen_unset_partitioning('changed')} ],
		[ 'a detach by hand', 'ALTER TABLE changed DETACH PARTITION changed_2040_06_09' ],
		[ 'a new reference', 'CREATE TABLE pin (id bigint REFERENCES changed); INSERT INTO pin VALUES (id_on(-6.01))' ])
	{
		my ($name, $change) = @$case;

		$node->sql('SET client_min_messages = error; DROP TABLE IF EXISTS changed, changed_2040_06_09');
		create_table($node, 'changed', days => [ -6, -4 .. 0 ], policy => $policy);
		my $operator = hold($node, 'SET ROLE owner; LOCK ONLY changed IN SHARE UPDATE EXCLUSIVE MODE');
		my $run = start_psql(q{CALL idgen_maintain('changed', retry_for => '1 hour')});
		$node->wait_until(q{EXISTS (SELECT FROM pg_locks WHERE NOT granted)});
		$operator->query_safe("$change; COMMIT");
		$operator->quit;
		$run->finish;
		is($node->sql('SELECT count(*) FROM changed_2040_06_09'), 1, "$name saves a partition that was about to be dropped");
	}
	return;
}

sub two_runs
{
	my $isolation = q{SET default_transaction_isolation = 'repeatable read'};

	for my $call (q{CALL idgen_maintain('shared')}, q{SELECT idgen_create_partitions('shared', '1 day', now() - interval '4 days', now())})
	{
		$node->sql('SET client_min_messages = error; DROP TABLE IF EXISTS shared');
		create_table($node, 'shared', days => [ -6, 0 ], policy => $policy);
		my $gate = hold($node, 'LOCK ONLY shared IN SHARE UPDATE EXCLUSIVE MODE');
		my @runs = map { start_psql($isolation, $call) } 1 .. 2;
		$node->wait_until(q{count(*) = 2 FROM pg_locks WHERE NOT granted});
		$gate->quit;
		is(join(' ', map { $_->finish } @runs), '0 0', "$call: they take turns") or diag map { $_->output } @runs;
		like(days_of($node, 'shared'), qr/-4 -3 -2 -1 0 1$/, 'and the partitions are made once');
	}
	return;
}

sub wrong_clock
{
	my $rows = 'SELECT count(*) FROM timed WHERE id < id_on(1)';
	my $doubt = qr/55000: .*expired partitions of public.timed are kept, because the clock may be .* ahead.*trust_clock/s;

	create_table($node, 'timed', days => [ -4 .. 0 ], default => 1, policy => $policy);
	as_owner($node, 'INSERT INTO timed VALUES (id_on(3000))');    # from a client with a wrong clock
	maintain(q{'timed'});
	set_day($node, 3650);
	as_owner($node, 'INSERT INTO timed VALUES (id_on(3649.99))');
	like(maintain(q{'timed'}), $doubt, 'a clock that is ten years ahead is reported');
	like(maintain(q{'timed'}), $doubt, 'by the next run too');
	$node->stop('immediate');
	$node->start;
	like(maintain(q{'timed'}), $doubt, 'and after a crash, which loses the record of runs');
	is($node->sql($rows), 5, 'no row is lost');
	is($node->sql(q{SELECT count(*) FROM timed_default}), 0, 'and new rows have their partitions');

	set_day($node, 1);
	is(maintain(q{'timed'}) . $node->sql($rows), 4, 'with the clock put right, retention goes on');

	for my $day (2 .. 5) { set_day($node, $day); maintain(q{'timed'}); }
	is($node->sql($rows), 0, 'a table that gets no rows empties, if runs are regular');

	as_owner($node, 'INSERT INTO timed VALUES (id_on(5))');
	set_day($node, 100);
	like(maintain(q{'timed'}), $doubt, 'a server that was off for long looks like a wrong clock');
	is(maintain(q{'timed', trust_clock => true}) . $node->sql('SELECT count(*) FROM timed WHERE id < id_on(6)'), 0, 'until an operator says so');

	as_owner($node, 'INSERT INTO timed VALUES (id_on(100))');
	for my $day (200 .. 204) { set_day($node, $day); maintain(q{'timed'}); }
	set_day($node, 204.1);
	is(maintain(q{'timed'}) . $node->sql('SELECT count(*) FROM timed WHERE id < id_on(101)'), 0, 'or until "retain" has passed on that clock');

	create_table($node, 'late', days => [ -4 .. 0 ], default => 1);
	as_owner($node, "INSERT INTO late VALUES (id_on(204)); SELECT idgen_set_partitioning('late', '1 day', $policy)");
	like(maintain(q{'late'}), qr/the clock may be/, 'a policy that is declared under the wrong clock drops nothing');

	set_day($node, 0);
	create_table($node, 'later', days => [0], default => 1);
	as_owner($node, q{SELECT idgen_set_partitioning('later', '100 days')});
	set_day($node, 300);
	as_owner($node, qq{INSERT INTO later VALUES (id_on(299.9)); CALL idgen_maintain('later'); SELECT idgen_set_partitioning('later', '1 day', $policy)});
	like(maintain(q{'later'}), qr/the clock may be/, 'nor does a retention that is added under it');

	set_day($node, 0);
	create_table($node, 'years', days => [ -700, 0 ]);
	as_owner($node, q{SELECT idgen_set_partitioning('years', '1 year', '1 day', '2 years')});
	set_day($node, 60);
	return like(maintain(q{'years'}), qr/the clock may be/, 'nor does a long retention allow for a long jump');
}

in_each_edition(
	sub {
		($node) = @_;

		subtest 'expiry' => \&expiry;
		subtest 'serial keys' => \&serial_keys;
		subtest 'foreign keys' => \&foreign_keys;
		subtest 'an interrupted detach' => \&interrupted_detach;
		subtest 'a long reader' => \&long_reader;
		subtest 'a change during a run' => \&changed_meanwhile;
		subtest 'two runs at once' => \&two_runs;
		subtest 'a wrong clock' => \&wrong_clock;
	},
	conf => 'autovacuum = off');

done_testing();
