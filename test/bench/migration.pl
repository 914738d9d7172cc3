# Widening a serial key beside 200 transactions a second.  MIGRATION_PARTS chooses among these:
#
#   ways       idgen_migrate, pg_rewrite if it is installed, the locking plan, and no migration
#   copy       an update of every row commits while idgen_migrate copies the table
#   lock       it begins during the copy, and commits while idgen_migrate waits for its next lock
#   swap       it begins and commits while idgen_migrate waits to swap the tables
#   referrers  idgen_migrate on a small table to which MIGRATION_REFERRERS others refer
#
# "ways" runs on tables of MIGRATION_MILLIONS of rows, and the updates on those of MIGRATION_UPDATE_MILLIONS.
# MIGRATION_ROUNDS has a number for each size of "ways", and its last serves for the rest.  Each update runs once.
use strict;
use warnings FATAL => 'all';

use Idgen::Adoption qw(new_database);
use Idgen::Bench qw(show heading figure target median interleave paired_ratio bench_node);
use Idgen::Process;
use Idgen::Traffic;
use Idgen::Util qw(seconds_now);
use List::Util qw(any max min sum0 uniqnum);
use PostgreSQL::Test::Utils qw(run_command slurp_file);
use Time::HiRes qw(sleep);

my $rate = 200;
my $sample_ms = 10;
my $referring_rows = 1000;

my %parts = map { $_ => 1 } split ' ', $ENV{MIGRATION_PARTS};
my @sizes = map { $_ * 1_000_000 } split ' ', $ENV{MIGRATION_MILLIONS};
my @update_sizes = map { $_ * 1_000_000 } split ' ', $ENV{MIGRATION_UPDATE_MILLIONS};
my @rounds = split ' ', $ENV{MIGRATION_ROUNDS};
my %updates = (copy => \&update_during_copy, lock => \&update_before_lock, swap => \&update_before_swap);

die "MIGRATION_PARTS has the unknown part $_" for grep { !$updates{$_} && !/^(?:ways|referrers)$/ } keys %parts;

my $has_peer = -e (run_command([qw(pg_config --sharedir)]))[0] . '/extension/pg_rewrite.control';
my $node = bench_node(
	'migration',
	conf => join "\n",
	'max_wal_size = 16GB',
	$has_peer ? ('wal_level = logical', q{shared_preload_libraries = 'idgen, pg_rewrite'}) : ());
my $migrate = q{CALL idgen_migrate('orders', 'id')};

sub make_template
{
	my ($rows, $referrers) = @_;
	my $referrer = "CREATE TABLE lines_N AS SELECT id AS order_id FROM orders LIMIT $referring_rows;
		CREATE INDEX ON lines_N (order_id); ALTER TABLE lines_N ADD FOREIGN KEY (order_id) REFERENCES orders;";

	return new_database(
		$node, qq{
		CREATE TABLE orders (id serial, customer int, note text);
		INSERT INTO orders SELECT n, n % 100000, repeat('x', 60) FROM (SELECT generate_series(1, $rows)) s (n);
		SELECT setval('orders_id_seq', $rows);
		ALTER TABLE orders ADD PRIMARY KEY (id); CREATE INDEX ON orders (customer);
		@{[ map { $referrer =~ s/_N/_$_/gr } 1 .. $referrers ]}
		VACUUM ANALYZE});
}

# Updates have clients of their own, so that inserts and reads go on while updates wait for rows.
sub start_traffic
{
	my ($db, $rows) = @_;
	my $by_key = sub { "\\set id random(1, $rows)\n$_[0] WHERE id = :id;" };
	my @options = (database => $db->name, flags => [qw(-U app)]);
	my @others = (q{INSERT INTO orders (customer, note) VALUES (1, repeat('x', 60));}, $by_key->('SELECT * FROM orders'));

	return (
		others => Idgen::Traffic->start($node, \@others, @options, clients => 6, rate => $rate * 2 / 3),
		updates => Idgen::Traffic->start($node, [ $by_key->('UPDATE orders SET customer = customer + 1') ], @options, clients => 3, rate => $rate / 3));
}

# Prints the application's waits for locks.  log_lock_waits would need a short deadlock_timeout, which changes who loses
# a deadlock.  The sampler runs in another database, and keeps no snapshot for which a migration could wait.
sub start_lock_sampler
{
	my $sampler = qq{DO \$\$ DECLARE wait text; BEGIN LOOP
		FOR wait IN SELECT concat_ws('|', virtualtransaction, waitstart, locktype, coalesce(transactionid::text, ''),
		                             1000 * extract(epoch FROM clock_timestamp() - waitstart))
		            FROM pg_locks JOIN pg_stat_activity USING (pid) WHERE waitstart IS NOT NULL AND usename = 'app'
		LOOP RAISE NOTICE '%', wait; END LOOP;
		COMMIT; PERFORM pg_sleep($sample_ms / 1000.0); COMMIT;
		END LOOP; END \$\$};

	return Idgen::Process->start([ qw(psql -Xqc), $sampler, $node->connstr('postgres') ]);
}

# The most that one transaction waited for locks in all.  It leaves out waits for the rows of the given transaction, for
# a file to grow, and in the queue behind another client that waits for a row.
sub longest_lock_wait
{
	my ($sampler, $update_xid) = @_;
	my %waits;

	$sampler->finish('INT');
	$sampler->output =~ /canceling statement due to user request/ or die 'the sampler of locks failed: ' . $sampler->output;
	for ($sampler->output =~ /^NOTICE: +(.*)/mg)
	{
		my ($transaction, $since, $type, $xid, $ms) = split /[|]/;

		$waits{$transaction}{$since} = $ms if $type !~ /^(?:tuple|extend)$/ && $xid ne $update_xid;
	}
	return max(0, map { sum0(values %$_) } values %waits);
}

sub start_statements
{
	my ($run, @statements) = @_;

	$run->{process} = $run->{db}->start('SELECT pg_backend_pid()', '\timing on', @statements, '\echo done');
	sleep 0.005 while $run->{process}->output !~ /^\d+\n/;
	($run->{pid}) = $run->{process}->output =~ /^(\d+)/;
	return;
}

sub has_ended
{
	my ($run) = @_;
	return $run->{process}->output =~ /^done$|ERROR|FATAL|connection to server/m;
}

# Samples the private memory of the migration's session until the condition holds.
sub watch_until
{
	my ($run, $condition) = @_;

	until ($condition->())
	{
		my ($kb) = (eval { slurp_file("/proc/$run->{pid}/status") } // '') =~ /^RssAnon:\s+(\d+)/m;

		$run->{memory_mb} = max($run->{memory_mb}, ($kb // 0) / 1024);
		sleep 0.02;
	}
	return;
}

# The same, for something that must happen before the migration ends.
sub await
{
	my ($run, $what, $condition) = @_;
	return watch_until($run, sub { $condition->() || has_ended($run) && die "the migration ended before $what:\n" . $run->{process}->output });
}

# Runs one way on a copy of the template, under traffic, and returns its measurements.  The way is a function that
# prepares the copy, and returns the statements.  Another function may interfere while they run.
sub measure
{
	my ($template, $rows, $way, $interfere) = @_;
	my $db = $template->copy;
	my @statements = $way->($db);
	my $sampler = start_lock_sampler();
	my %traffic = start_traffic($db, $rows);
	my $run = { db => $db, rows => $rows, memory_mb => 0, update_xid => 'none' };

	start_statements($run, @statements);
	$interfere->($run) if $interfere;
	watch_until($run, sub { has_ended($run) });
	$run->{process}->finish == 0 or die $run->{process}->output;
	$run->{seconds} = sum0($run->{process}->output =~ /^Time: ([\d.]+) ms/mg) / 1000;

	sleep 1;    # for the transactions that are overdue
	my @errors = map { $_->stop } values %traffic;

	show('%s', $_) for @errors;
	$run->{failed} = @errors;
	$run->{longest_ms} = max map { $_->longest } $interfere ? $traffic{others} : values %traffic;
	$run->{lock_wait_ms} = longest_lock_wait($sampler, $run->{update_xid});
	$run->{key_type} = $db->sql('SELECT pg_typeof(id) FROM orders LIMIT 1');
	$node->sql('DROP DATABASE ' . $db->name . ' WITH (FORCE)');
	return $run;
}

sub widen
{
	my @arguments = @_;
	my $run = measure(@arguments);

	$run->{key_type} eq 'bigint' or die "the key is still of type $run->{key_type}";
	return $run;
}

sub peer_statements
{
	my ($db) = @_;

	$db->as_superuser('CREATE EXTENSION pg_rewrite');
	$db->sql('CREATE TABLE wide (LIKE orders INCLUDING ALL); ALTER TABLE wide ALTER id TYPE bigint');
	return q{SELECT rewrite_table('orders', 'wide', 'narrow')};
}

sub plan_statements
{
	my ($db) = @_;
	return $db->sql(q{SELECT string_agg(statement, E';\n') FROM idgen_migration_plan('orders', 'id')});
}

sub values_of
{
	my ($field, $runs) = @_;
	return map { $_->{$field} } @$runs;
}

sub report_targets
{
	my ($name, $runs) = @_;

	target("$name: failed transactions", sum0(values_of(failed => $runs)), '', '<= 0');
	target("$name: longest wait for a lock", max(values_of(lock_wait_ms => $runs)), 'ms', '<= 250');
	return figure("$name: peak private memory", max(values_of(memory_mb => $runs)), 'MB');
}

# Returns the runs of idgen_migrate.  The traffic alone is watched for as long as the latest of those took.
sub compare_ways
{
	my ($template, $rows, $rounds) = @_;
	my $latest;
	my $runs = interleave(
		$rounds,
		idgen_migrate => sub { $latest = widen($template, $rows, sub { $migrate }) },
		'no migration' => sub { measure($template, $rows, sub { "SELECT pg_sleep($latest->{seconds})" }) },
		'the locking plan' => sub { widen($template, $rows, \&plan_statements) },
		$has_peer ? (pg_rewrite => sub { widen($template, $rows, \&peer_statements) }) : ());
	my %seconds = map { $_ => [ values_of(seconds => $runs->{$_}) ] } keys %$runs;

	heading("$rows rows of 100 bytes with two indexes; rounds: $rounds");
	for my $way (sort keys %$runs)
	{
		my @longest = values_of(longest_ms => $runs->{$way});

		figure("$way: time", median(@{ $seconds{$way} }), 's');
		figure("$way: longest transaction, median", median(@longest), 'ms');
		figure("$way: longest transaction, worst", max(@longest), 'ms') if $rounds > 1;
		if ($way eq 'idgen_migrate')
		{
			report_targets($way, $runs->{$way});
			next;
		}
		figure("$way: failed transactions", sum0(values_of(failed => $runs->{$way})), '');
		figure("$way: longest wait for a lock", max(values_of(lock_wait_ms => $runs->{$way})), 'ms');
	}
	max(values_of(lock_wait_ms => $runs->{'the locking plan'})) > 0 or die 'the sampler does not even see the waits for the locking plan';
	figure('time of idgen_migrate against the locking plan', paired_ratio(\%seconds, 'idgen_migrate', 'the locking plan'), 'x');
	target('time of idgen_migrate against pg_rewrite', paired_ratio(\%seconds, 'idgen_migrate', 'pg_rewrite'), 'x', '<= 1') if $has_peer;
	return $runs->{idgen_migrate};
}

sub progress
{
	my ($run, $column) = @_;
	return $run->{observer}->query_safe("SELECT coalesce(max($column)::text, '-1') FROM idgen_migrations");
}

# Until the migration asks for a lock that it cannot have.  It may also wait without asking, and then says so.
sub await_waiting
{
	my ($run) = @_;
	my $is_queued = "SELECT count(*) FROM pg_locks WHERE pid = $run->{pid} AND NOT granted";
	my $patience = seconds_now() + 3;

	return await($run, 'it had to wait',
		sub { $run->{observer}->query_safe($is_queued) || seconds_now() > $patience && $run->{process}->output =~ /waiting.*\n\z/ });
}

# Updates every row, and leaves the transaction open.
sub update_all
{
	my ($run) = @_;
	my $started = seconds_now();
	my $is_done = q{SELECT count(*) FROM pg_stat_activity WHERE state ~ '^idle in' AND query ~ '^UPDATE orders SET note'};

	$run->{updater} = $node->background_psql($run->{db}->name, extra_params => [qw(-U app)]);
	$run->{update_xid} = $run->{updater}->query_safe('BEGIN; SELECT pg_current_xact_id()::xid');
	$run->{updater}->query_until(qr/sent/, "\\echo sent\nUPDATE orders SET note = repeat('y', 60);\n");
	watch_until($run, sub { $run->{observer}->query_safe($is_done) });
	$run->{update_seconds} = seconds_now() - $started;
	return;
}

sub commit_update
{
	my ($run) = @_;

	$run->{stage} = progress($run, 'stage');
	my $started = seconds_now();

	$run->{updater}->query_safe('COMMIT');
	$run->{commit_seconds} = seconds_now() - $started;
	return $run->{updater}->quit;
}

# The update takes longer than the copy, so the migration is canceled on its way, and resumed before the commit.
sub update_during_copy
{
	my ($run) = @_;

	await($run, 'a third was copied', sub { progress($run, 'percent_copied') >= 33 });
	$node->sql("SELECT pg_cancel_backend($run->{pid})");
	$run->{process}->finish;
	my $percent = progress($run, 'percent_copied');

	$percent < 100 or die 'the copy ended before it could be canceled';
	update_all($run);
	start_statements($run, call_for_updates($run->{rows}));
	await($run, 'the copy went on', sub { progress($run, 'percent_copied') != $percent || $run->{process}->output =~ /waiting/ });
	return commit_update($run);
}

sub update_before_lock
{
	my ($run) = @_;

	await($run, 'the copy began', sub { progress($run, 'percent_copied') > 0 });
	update_all($run);
	await_waiting($run);
	return commit_update($run);
}

# An idle reader's lock lets the migration do everything but swap.
sub update_before_swap
{
	my ($run) = @_;

	await($run, 'the copy began', sub { progress($run, 'percent_copied') > 0 });
	my $reader = $run->{db}->begin('LOCK orders IN ACCESS SHARE MODE');

	await_waiting($run);
	update_all($run);
	$reader->quit;
	await_waiting($run);
	return commit_update($run);
}

# The default arguments, but a small table is copied slowly enough to be caught at it.
sub call_for_updates
{
	my ($rows) = @_;
	return $rows >= 2_000_000 ? $migrate : $migrate =~ s/[)]$/, batch_rows => $rows \/ 20, pause => '50 ms')/r;
}

sub measure_update
{
	my ($template, $rows, $part) = @_;
	my $interfere = sub {
		my ($run) = @_;

		$run->{observer} = $node->background_psql($run->{db}->name);
		$updates{$part}->($run);
		$run->{committed_at} = seconds_now();
		$run->{observer}->quit;
		watch_until($run, sub { has_ended($run) });
		$run->{seconds_after} = seconds_now() - $run->{committed_at};
	};
	my $run = widen($template, $rows, sub { call_for_updates($rows) }, $interfere);

	heading("An update of all $rows rows, which commits at the stage \"$run->{stage}\"");
	report_targets($part, [$run]);
	figure("$part: longest insert or read", $run->{longest_ms}, 'ms');
	figure("$part: time of the update", $run->{update_seconds}, 's');
	figure("$part: time of its commit", $run->{commit_seconds}, 's');
	return figure("$part: time of the migration after that commit", $run->{seconds_after}, 's');
}

sub measure_referrers
{
	my @counts = split ' ', $ENV{MIGRATION_REFERRERS};
	my %templates = map { $_ => make_template($referring_rows, $_) } @counts;
	my $runs = interleave($rounds[0], map { my $count = $_; ($count => sub { widen($templates{$count}, $referring_rows, sub { $migrate }) }) } @counts);
	my %each = map { my $count = $_; ($count => [ map { $_ / $count } values_of(seconds => $runs->{$count}) ]) } @counts;

	heading("Referring tables of $referring_rows rows; rounds: $rounds[0]");
	for my $count (@counts)
	{
		figure("$count tables: time", median(values_of(seconds => $runs->{$count})), 's');
		report_targets("$count tables", $runs->{$count});
	}
	return figure("time for each table, $counts[-1] against $counts[0]", paired_ratio(\%each, @counts[ -1, 0 ]), 'x');
}

$node->sql('CREATE ROLE owner LOGIN REPLICATION; CREATE ROLE app LOGIN IN ROLE owner');
show('pg_rewrite is not installed, and so is left out.') if !$has_peer;
show("Locks are sampled every $sample_ms ms, so a wait may be that much longer than shown.");
measure_referrers() if $parts{referrers};

my @chosen_updates = grep { $parts{$_} } sort keys %updates;
my %online;
@sizes = () if !$parts{ways};
@update_sizes = () if !@chosen_updates;
for my $rows (uniqnum @sizes, @update_sizes)
{
	my $template = make_template($rows, 0);

	$online{$rows} = compare_ways($template, $rows, $rounds[ min(scalar keys %online, $#rounds) ]) if any { $_ == $rows } @sizes;
	measure_update($template, $rows, $_) for (any { $_ == $rows } @update_sizes) ? @chosen_updates : ();
	$node->sql('DROP DATABASE ' . $template->name);
}

if (@sizes > 1)
{
	my @seconds_for_each_row = map { median(values_of(seconds => $online{$_})) / $_ } @sizes;
	my @memory = map { max(values_of(memory_mb => $online{$_})) } @sizes;

	heading("idgen_migrate on $sizes[-1] rows against $sizes[0]");
	figure('time for each row', $seconds_for_each_row[-1] / $seconds_for_each_row[0], 'x');
	figure('peak private memory', $memory[-1] / $memory[0], 'x');
}
