# Retention loses no row that it must keep, and holds nobody up.
use strict;
use warnings FATAL => 'all';

use Idgen::Partitions qw(in_each_edition set_day as_owner error_as_owner create_table days_of hold
  maintain messages_of status resolve start_psql trust_clock);
use Idgen::Portable;
use PostgreSQL::Test::Utils;
use Test::More;

my $node;
my $policy = q{ahead => '1 day', retain => '4 days'};

sub wait_for_retry
{
	return $node->wait_until(q{EXISTS (SELECT FROM pg_stat_activity WHERE wait_event = 'PgSleep')});
}

sub expiry
{
	create_table($node, 'logs', days => [ -6 .. 0 ], policy => $policy);
	$node->set_clock('2040-06-14 23:59:59.9999');
	is(maintain($node, q{'logs'}), '', 'a run just before midnight succeeds');
	is(days_of($node, 'logs'), join(' ', -5 .. 1), 'a run keeps the partition whose last row could be younger than "retain"');
	$node->set_clock('2040-06-15 00:00:00');
	is(as_owner($node, q{SELECT action, partition FROM idgen_maintenance_plan('logs')}), 'drop|public.logs_2040_06_10',
		'a partition is due to be dropped at the midnight when it expires');
	like(messages_of($node, q{CALL idgen_maintain('logs')}), qr/NOTICE:  dropped partition public.logs_2040_06_10 of/,
		'an expired partition is dropped, with a notice');
	is($node->count_in_log(qr/LOG:  idgen dropped partition public.logs_2040_06_10 of table public.logs\n.*held the IDs from 2040-06-10/),
		1, 'a dropped partition gets one line in the log');
	is(days_of($node, 'logs'), join(' ', -4 .. 1), 'partitions that have not expired stay');
	set_day($node, 0);

	create_table($node, 'archived', days => [ -6, 0 ], policy => "$policy, detach => true");
	like(messages_of($node, "SELECT idgen_set_partitioning('archived', '1 day', $policy)"),
		qr/next run of idgen_maintain will detach public.archived_2040_06_09\n.*4 days old/, 'a policy says what it will remove, and remembers "detach"');
	is(maintain($node, q{'archived'}) . maintain($node, q{'archived'}), '', 'runs succeed under a policy with "detach"');
	is(days_of($node, 'archived'), join(' ', -4 .. 1), 'with "detach", an expired partition leaves the table');
	return is($node->sql('SELECT count(*) FROM archived_2040_06_09'), 1, 'a detached partition keeps its rows');
}

sub serial_keys
{
	create_table($node, $_, days => [0], default => 1, policy => $policy) for qw(from_min from_one);
	as_owner(
		$node,
		q{CREATE TABLE from_min_old PARTITION OF from_min FOR VALUES FROM (MINVALUE) TO (id_on(-100));
		  CREATE TABLE from_one_old PARTITION OF from_one FOR VALUES FROM (1) TO (id_on(-100));
		  INSERT INTO from_min VALUES (1), (id_on(-200)); INSERT INTO from_one VALUES (-1), (4000000000), (id_on(-50))});
	is(maintain($node, q{'from_min'}) . maintain($node, q{'from_one'}), '', 'partitions of serial keys do not fail a run');
	is($node->sql('SELECT count(*) FROM (TABLE from_min UNION ALL TABLE from_one) t WHERE id < id_on(-1)'), 5,
		'retention keeps the rows that have serial keys');
	like(status($node, 'from_min', 'kept'), qr/from_min_old is kept, because it may hold serial keys/,
		'idgen_partitioning says why a partition of serial keys is kept');
	resolve($node, 'from_min');
	is($node->sql('SELECT count(*) FROM from_min_old UNION ALL SELECT count(*) FROM from_min'), "2\n1",
		'the remedy detaches a partition of serial keys, with its rows');
	return $node->sql('DROP TABLE from_min, from_one');
}

sub archives
{
	create_table($node, 'kept', days => [ -6, 0 ], policy => "$policy, detach => true");
	maintain($node, q{'kept'});
	as_owner(
		$node,
		qq{SELECT idgen_set_partitioning('kept', '1 day', $policy, detach => false);
		   ALTER TABLE kept ATTACH PARTITION kept_2040_06_09 FOR VALUES FROM (id_on(-6.5)) TO (id_on(-5.5));
		   SELECT idgen_create_partitions('kept', '1 day', '2040-01-01', '2040-01-02'); INSERT INTO kept VALUES (idgen_bound('2040-01-01'))});
	like(messages_of($node, q{CALL idgen_maintain('kept')}), qr/WARNING: .*kept_2040_06_09 is kept, because it had already expired/,
		'a run warns of an expired partition that was attached by hand');
	as_owner($node, qq{CALL idgen_maintain('kept', trust_clock => true); SELECT idgen_set_partitioning('kept', '1 day', $policy); CALL idgen_maintain('kept')});
	is(status($node, 'kept', 'cardinality(kept), last_error, (SELECT count(*) FROM kept)'),
		'2||3', 'archives outlast trust_clock and a policy that is set again, and idgen_partitioning names them');
	resolve($node, 'kept');
	maintain($node, q{'kept'});
	return is(status($node, 'kept', 'kept, (SELECT count(*) FROM kept_2040_06_09)'), '|1', 'the remedies make attached archives plain tables again');
}

sub who_sets_the_policy
{
	my $forge = q{SET ROLE web; CREATE OR REPLACE TRIGGER %s AFTER TRUNCATE ON %s EXECUTE FUNCTION idgen_internal.partitioning_policy('%s')};
	my $greedy = '{"step": "1 day", "ahead": "2 days", "retain": "1 day", "time_zone": "UTC", "detach": false, "known": "{(,)}", "is_confirmed": true}';
	my @tables = qw(unset changed_policy second disabled garbled);

	$node->sql('CREATE ROLE web');
	create_table($node, $_, days => [ -6, -3, 0 ], $_ eq 'unset' ? () : (policy => $policy)) for @tables;
	as_owner($node, 'GRANT TRIGGER ON unset, changed_policy, second, garbled TO web; ALTER TABLE disabled DISABLE TRIGGER ALL');
	$node->sql(sprintf $forge, @$_)
	  for [ 'mine', 'unset', $greedy ], [ 'idgen_partitioning', 'changed_policy', $greedy ], [ 'a', 'second', $greedy ], [ 'idgen_partitioning', 'garbled', 'x' ];
	maintain($node, 'trust_clock => true');
	is(join(' ', map { $node->sql("SELECT count(*) FROM $_") } @tables), '3 3 2 3 3', 'no row goes but by the owner\'s own, enabled policy');
	like(days_of($node, 'unset'), qr/ 2$/, 'a policy that is not confirmed still creates partitions');
	like(status($node, 'changed_policy', 'retain, last_error'), qr/^4 days[|].*has not confirmed/,
		'idgen_partitioning keeps to the policy that the owner set');

	resolve($node, $_) for qw(changed_policy disabled garbled);
	as_owner($node, 'DROP TABLE unset, second');
	return is(maintain($node) . join(' ', map { $node->sql("SELECT count(*) FROM $_") } qw(changed_policy disabled garbled)),
		'2 2 2', 'the remedies for a forged or disabled policy let retention go on');
}

sub restore
{
	my $dump = PostgreSQL::Test::Utils::tempdir() . '/dump';
	my $restored = $node->connstr('restored');

	create_table($node, 'cited', days => [ -6, 0 ]);
	as_owner(
		$node,
		qq{CREATE TABLE citations (id bigint REFERENCES cited); INSERT INTO citations VALUES (id_on(-6.01));
		   SELECT idgen_set_partitioning('cited', '1 day', $policy);} . trust_clock('cited'));
	$node->sql('CREATE DATABASE restored OWNER owner');
	system_or_bail('pg_dump', '-Fc', '-f', $dump, $node->connstr('postgres'));
	append_to_file("$dump.list", (run_command([ 'pg_restore', '-l', $dump ]))[0] =~ s/^.* FK CONSTRAINT .*$//mgr);
	system_or_bail('pg_restore', '--exit-on-error', '-L', "$dump.list", '-d', $restored, $dump);
	like($node->safe_psql('restored', q{CALL idgen_maintain('cited'); SELECT count(*) FROM cited; SELECT kept FROM idgen_partitioning WHERE kept IS NOT NULL}),
		qr/^2\n.*a foreign key to the table went missing/, "a run before a restore's foreign keys are back removes nothing");
	return $node->sql('DROP DATABASE restored; DROP TABLE citations, cited');
}

sub another_epoch
{
	my $epoch = $node->sql('SELECT (extract(epoch FROM idgen_timestamp(0)) * 1000)::bigint');
	my $earlier = $epoch - 400 * 86_400_000;

	create_table($node, 'moved', days => [ -2, 0 ], policy => $policy);
	$node->sql('CREATE DATABASE earlier OWNER owner');
	$node->safe_psql('earlier', slurp_file(Idgen::Portable::script()) =~ s/$epoch/$earlier/gr);
	$node->safe_psql('earlier', (run_command([ qw(pg_dump -t moved*), $node->connstr('postgres') ]))[0]);
	like($node->safe_psql('earlier', 'CALL idgen_maintain(); SELECT count(*) FROM moved; SELECT kept FROM idgen_partitioning'),
		qr/^2\n.*another epoch/, 'a table that is restored under another epoch loses no row');
	return $node->sql('DROP DATABASE earlier; DROP TABLE moved');
}

sub foreign_keys
{
	create_table($node, 'posts', columns => 'reply_to bigint REFERENCES posts', days => [ -8 .. -5, 0 ], policy => $policy);
	as_owner(
		$node,
		q{CREATE TABLE likes (post bigint REFERENCES posts ON DELETE CASCADE); INSERT INTO likes VALUES (id_on(-7.01));
		  CREATE VIEW sixth AS TABLE posts_2040_06_09});

	like(as_owner($node, q{SELECT action, note FROM idgen_maintenance_plan('posts') WHERE note IS NOT NULL}),
		qr/^keep[|].*rows of table public.likes refer to it.*DELETE FROM public.likes/,
		'the plan says that a partition is kept for the rows that refer to it');
	my $error = maintain($node, q{'posts'});
	like($error, qr/23503: .*posts_2040_06_08 is kept, because rows of table public.likes refer to it/s, 'a partition that is referred to is reported');
	like($error, qr/posts_2040_06_09 is kept, because other objects depend on it .view public.sixth/, 'a partition that a view uses is reported');
	unlike($error, qr/CASCADE/, 'the report of a partition that a view uses has no hint to cascade');
	is(days_of($node, 'posts'), join(' ', -7, -6, -4 .. 1), 'expired partitions that nothing needs are dropped beside those that are kept');
	like($node->error_of('INSERT INTO likes VALUES (1)'), qr/23503/, 'a foreign key survives the dropping of partitions');

	$node->sql('CREATE ROLE other; ALTER TABLE likes OWNER TO other, ENABLE ROW LEVEL SECURITY; GRANT ALL ON likes TO owner');
	like(maintain($node, q{'posts'}), qr/likes, which belongs to another role/, "a partition is kept for references in another role's table");
	$node->sql('ALTER TABLE likes OWNER TO owner, FORCE ROW LEVEL SECURITY');
	like(maintain($node, q{'posts'}), qr/rows of table public.likes refer to it/, 'a partition is kept for references behind row security');
	is($node->sql('SELECT count(*) FROM likes JOIN posts ON id = post'), 1, 'a row with a hidden reference to it is not dropped');

	$node->sql(
		q{ALTER TABLE likes NO FORCE ROW LEVEL SECURITY; INSERT INTO posts VALUES (id_on(0), 'late', id_on(-7.01));
		  ALTER TABLE likes ADD n int UNIQUE; CREATE TABLE thanks (n int REFERENCES likes (n) ON DELETE CASCADE)});
	like(maintain($node, q{'posts'}), qr/UPDATE public.posts f SET reply_to = NULL/, 'the remedy clears a reference that may be null');
	resolve($node, 'posts');
	like(maintain($node, q{'posts'}), qr/deleting those cascades to public.thanks/, 'the report names a table to which the remedy would cascade');
	resolve($node, 'posts');
	is(maintain($node, q{'posts'}) . days_of($node, 'posts'), join(' ', -4 .. 1), 'kept partitions are dropped after the remedies');

	create_table($node, 'a_heads', days => [ -6, 0 ], policy => $policy);
	create_table($node, 'b_lines', columns => 'FOREIGN KEY (id) REFERENCES a_heads', days => [ -6, 0 ], policy => $policy);
	is(maintain($node) . days_of($node, 'a_heads'), join(' ', -4 .. 1), 'tables that expire together take one run');

	create_table($node, 'c_heads', days => [ -6, 0 ], policy => "$policy, detach => true");
	create_table($node, 'd_lines', columns => 'FOREIGN KEY (id) REFERENCES c_heads', days => [ -6, 0 ], policy => "$policy, detach => true");
	is(maintain($node) . days_of($node, 'c_heads'), join(' ', -4 .. 1), 'tables that expire together are detached in one run');
	return is($node->sql('SELECT count(*) FROM c_heads_2040_06_09 JOIN d_lines_2040_06_09 USING (id)'), 1,
		'tables that are detached together keep their rows');
}

sub narrow_remedies
{
	create_table($node, 'sales', columns => 'tenant int DEFAULT 7, UNIQUE (tenant, id)', days => [ -6, 0 ], policy => $policy);
	as_owner(
		$node,
		q{CREATE TABLE refunds (tenant int, sale bigint, FOREIGN KEY (tenant, sale) REFERENCES sales (tenant, id));
		  CREATE TABLE old_refunds () INHERITS (refunds);
		  INSERT INTO refunds VALUES (7, id_on(-6.01)); INSERT INTO old_refunds TABLE refunds});
	maintain($node, q{'sales'});
	as_owner($node, q{SELECT idgen_set_partitioning('sales', '1 day', '1 day')});
	is(status($node, 'sales', 'kept, remedies'), '|', 'a remedy goes with the policy that it served');
	as_owner($node, qq{SELECT idgen_set_partitioning('sales', '1 day', $policy)});
	maintain($node, q{'sales'});
	resolve($node, 'sales');
	is($node->sql('SELECT tenant, sale FROM ONLY refunds'), '7|', 'a remedy clears the ID, and leaves the tenant');
	is($node->sql('SELECT count(sale) FROM old_refunds'), 1, 'a remedy spares an inheriting table, which the foreign key does not bind');
	return is(maintain($node, q{'sales'}) . days_of($node, 'sales'), join(' ', -4 .. 1),
		'a reference in an inheriting table keeps no partition back');
}

sub late_remedies
{
	my $resolve = q{SELECT unnest(remedies) FROM idgen_partitioning WHERE parent = 'stale'::regclass \gexec};

	create_table($node, 'stale', days => [ -6, 0 ], default => 1, policy => $policy);
	as_owner($node, 'CREATE TABLE pins (id bigint NOT NULL CONSTRAINT pin REFERENCES stale); INSERT INTO pins VALUES (id_on(-6.01))');
	maintain($node, q{'stale'});
	for my $change (
		'ALTER TABLE pins DROP CONSTRAINT pin',
		'ALTER TABLE stale DISABLE TRIGGER idgen_partitioning',
		'ALTER TABLE pins ADD UNIQUE (id); CREATE TABLE heads (id bigint REFERENCES pins (id) ON DELETE CASCADE)')
	{
		like(error_as_owner($node, "BEGIN; $change; $resolve"), qr/55000: this remedy is out of date/,
			"a remedy that deletes is out of date after $change");
	}

	is($node->sql('SELECT count(*) FROM pins JOIN stale USING (id)'), 1, 'an outdated remedy deletes no row');
	return $node->sql('DROP TABLE pins, stale');
}

sub lost_seal
{
	create_table($node, 'unsealed', days => [ -5 .. 0 ], policy => $policy);
	as_owner(
		$node,
		q{SELECT idgen_create_partitions('unsealed', '1 day', '2040-01-01', '2040-01-02'); INSERT INTO unsealed VALUES (idgen_bound('2040-01-01'));
		  COMMENT ON TRIGGER idgen_partitioning ON unsealed IS 'Do not drop.'});
	as_owner($node, qq{SELECT idgen_set_partitioning('unsealed', '1 day', $policy); CALL idgen_maintain('unsealed', trust_clock => true)});
	is(days_of($node, 'unsealed'), join(' ', -166, -4 .. 1), "after a policy's comment is lost, retention goes on and spares an archive");
	return $node->sql('DROP TABLE unsealed');
}

sub remedies_and_row_security
{
	create_table($node, 'guarded', days => [ -6, 0 ], default => 1);
	as_owner(
		$node,
		qq{CREATE TABLE guards (id bigint REFERENCES guarded DEFERRABLE INITIALLY DEFERRED);
		   INSERT INTO guards VALUES (id_on(-6.01));
		   ALTER TABLE guarded ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
		   ALTER TABLE guards ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
		   SELECT idgen_set_partitioning('guarded', '1 day', $policy);} . trust_clock('guarded'));
	maintain($node, q{'guarded'});
	resolve($node, 'guarded');
	is(maintain($node, q{'guarded'}) . status($node, 'guarded', 'kept'), '', 'no partition is kept after the remedies under forced row security');
	return is($node->sql(q{SELECT relname FROM pg_class WHERE relname ~ '^guard' AND relkind IN ('r', 'p') AND NOT relforcerowsecurity}),
		'', 'row security is forced again after the remedies');
}

sub interrupted_detach
{
	for my $case ([ 'expired', '09' ], [ 'young', '13' ])
	{
		my ($table, $day) = @$case;

		create_table($node, $table, days => [ -6, -4 .. 0 ], policy => $policy);
		my $reader = hold($node, "SELECT FROM $table");
		like($node->error_of("SET lock_timeout = '10ms'; ALTER TABLE $table DETACH PARTITION ${table}_2040_06_$day CONCURRENTLY"),
			qr/55P03/, "$table: a detach times out behind a reader");
		$reader->quit;
		is(maintain($node, "'$table'") . days_of($node, $table), join(' ', -4 .. 1), "$table: the next run finishes an interrupted detach");
		is($node->sql("SELECT count(*) FROM ${table}_2040_06_$day"), 1, "$table: a partition whose detach was interrupted is not dropped");
	}

	create_table($node, 'saved', days => [ -6, -4 .. 0 ], policy => $policy);
	my $reader = hold($node, 'LOCK ONLY saved IN ACCESS SHARE MODE');
	my $operator = start_psql($node, 'ALTER TABLE saved DETACH PARTITION saved_2040_06_09 CONCURRENTLY');
	$node->wait_until(q{EXISTS (SELECT FROM pg_locks WHERE NOT granted)});
	maintain($node, q{'saved'});
	$reader->quit;
	return is($operator->finish . ' ' . $node->sql('SELECT count(*) FROM saved_2040_06_09'), '0 1', 'a detach that is still running is left alone');
}

sub long_reader
{
	create_table($node, 'busy', days => [ -6, -4 .. 0 ], default => 1, policy => $policy);
	my $reader = hold($node, 'SELECT FROM busy');

	like(maintain($node, q{'busy', retry_for => '0'}), qr/55P03: .*could not get the locks to change table public.busy/s,
		'a run gives up behind a long reader');
	my $run = start_psql($node, q{CALL idgen_maintain('busy', retry_for => '1 hour')});
	wait_for_retry();
	is($node->error_of(join "\n", map { "INSERT INTO busy VALUES (id_on(0, $_)); SELECT pg_sleep(0.02);" } 1 .. 40),
		'', 'inserts pass while a run retries behind a reader that never ends');
	$node->sql(q{SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE query LIKE 'CALL%'});
	isnt($run->finish, 0, 'a run that waits for a reader can be killed');

	$run = start_psql($node, q{CALL idgen_maintain('busy', retry_for => '1 hour')});
	wait_for_retry();
	$reader->quit;
	is($run->finish . ' ' . days_of($node, 'busy'), join(' ', 0, -4 .. 1), 'the run after a killed one finishes when the reader does');

	# A writer that waits for the default partition would keep the policy from being stored.
	create_table($node, 'fresh', default => 1);
	my $writer = hold($node, 'LOCK ONLY fresh IN ROW EXCLUSIVE MODE');
	$run = start_psql($node, q{SELECT idgen_set_partitioning('fresh', '1 day', '1 day')});
	wait_for_retry();
	is($node->error_of(q{SET lock_timeout = '5s'; INSERT INTO fresh VALUES (id_on(0))}), '', 'declaring a policy holds no lock between attempts');
	$writer->quit;
	return is($run->finish . maintain($node, q{'fresh'}) . ' ' . days_of($node, 'fresh'), '0 0 1',
		'declaring a policy succeeds once the writer has ended');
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
		my $operator = hold($node, 'SET ROLE owner; SET client_min_messages = warning; LOCK ONLY changed IN SHARE UPDATE EXCLUSIVE MODE');
		my $run = start_psql($node, q{CALL idgen_maintain('changed', retry_for => '1 hour')});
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
		my @runs = map { start_psql($node, $isolation, $call) } 1 .. 2;
		$node->wait_until(q{count(*) = 2 FROM pg_locks WHERE NOT granted});
		$gate->quit;
		is(join(' ', map { $_->finish } @runs), '0 0', "two sessions take turns at $call") or diag map { $_->output } @runs;
		like(days_of($node, 'shared'), qr/-4 -3 -2 -1 0 1$/, 'two runs at once make each partition once');
	}
	return;
}

in_each_edition(
	sub {
		($node) = @_;

		subtest 'expiry' => \&expiry;
		subtest 'serial keys' => \&serial_keys;
		subtest 'archives that are attached by hand' => \&archives;
		subtest 'who sets the policy' => \&who_sets_the_policy;
		subtest 'a run during a restore' => \&restore;
		subtest 'a table that is restored under another epoch' => \&another_epoch;
		subtest 'foreign keys' => \&foreign_keys;
		subtest 'remedies change no more than they must' => \&narrow_remedies;
		subtest 'remedies that are run late' => \&late_remedies;
		subtest 'a policy that is set again after its comment is lost' => \&lost_seal;
		subtest 'remedies under forced row security' => \&remedies_and_row_security;
		subtest 'an interrupted detach' => \&interrupted_detach;
		subtest 'a long reader' => \&long_reader;
		subtest 'a change during a run' => \&changed_meanwhile;
		subtest 'two runs at once' => \&two_runs;
	},
	conf => 'autovacuum = off');

done_testing();
