# idgen_poll and idgen_horizon beside open transactions, in both editions.
use strict;
use warnings FATAL => 'all';

use Idgen::Polling qw(in_each_edition);
use Idgen::Util qw(wait_for);
use Test::More;

my ($node, $writer);

# The notes of the rows that a poll returns, in order.
sub poll
{
	return $node->sql(q{SELECT string_agg(note, ' ') FROM idgen_poll(NULL::outbox, after => 0)});
}

sub insert
{
	my ($note) = @_;
	return $node->sql("INSERT INTO outbox (note) VALUES ('$note') RETURNING id");
}

sub horizon { return $node->sql('CALL idgen_horizon(NULL)'); }

# Starts with one row that a reader has seen.
sub reset_outbox
{
	$node->sql('TRUNCATE outbox');
	insert('before');
	horizon();
	return;
}

# The first statements draw :id and leave it uncommitted; the last commit its row.
sub holds_back
{
	my ($name, $draw, $commit) = @_;

	reset_outbox();
	my $id = $writer->query_safe("BEGIN;\n$draw\n\\echo :id");
	insert('after');
	is(poll(), 'before', "$name: the poll stops short");
	cmp_ok(horizon(), '<', $id, 'as does the horizon');
	$writer->query_safe($commit);
	return is(poll(), 'before late after', 'and it goes on after the commit');
}

sub ways_to_draw
{
	my $insert = q{INSERT INTO outbox (id, note) VALUES (:id, 'late'); COMMIT};
	my $returning = q{INSERT INTO outbox (note) VALUES ('late') RETURNING id \gset};

	holds_back('an insert', $returning, 'COMMIT');
	holds_back('an ID drawn early', 'SELECT idgen_next() AS id \gset', $insert);
	holds_back('a batch', 'SELECT (idgen_next_batch(5000))[1] AS id \gset', $insert);
	holds_back('COPY', qq{COPY outbox (note) FROM STDIN;\nlate\n\\.\nSELECT max(id) AS id FROM outbox \\gset}, 'COMMIT');
	holds_back('a rollback to a savepoint', "SAVEPOINT s; SELECT idgen_next() AS id \\gset\nROLLBACK TO s;", $insert);
	holds_back('a prepared transaction', "$returning\nPREPARE TRANSACTION 'p';", q{COMMIT PREPARED 'p'});
	return if $node->name ne 'c';

	my $parallel = q{SELECT set_config(name, 'on', true) AS ignored FROM pg_settings
	                 WHERE name IN ('force_parallel_mode', 'debug_parallel_query') \gset};
	like($writer->query_safe("BEGIN; $parallel\nEXPLAIN ANALYZE SELECT idgen_next(); COMMIT"), qr/Workers Launched: 1/, 'a worker can draw');
	return holds_back('a parallel worker', "$parallel\nSELECT idgen_next() AS id \\gset", $insert);
}

sub ways_to_end
{
	my %endings = (
		'a rollback' => sub { $writer->query_safe('ROLLBACK') },
		'a rollback of a prepared transaction' => sub { $writer->query_safe(q{PREPARE TRANSACTION 'p'; ROLLBACK PREPARED 'p'}) },
		'a lost connection' => sub { $writer->reconnect_and_clear });

	for my $name (sort keys %endings)
	{
		reset_outbox();
		$writer->query_safe(q{BEGIN; INSERT INTO outbox (note) VALUES ('lost')});
		insert('after');
		$endings{$name}->();
		$node->wait_until('NOT EXISTS (SELECT FROM idgen_horizon_holders())');
		is(poll(), 'before after', "$name lets the poll go on");
	}
	return;
}

sub who_holds_back
{
	reset_outbox();
	$writer->query_safe(q{BEGIN; INSERT INTO outbox VALUES (1, 'own'); SELECT * FROM idgen_poll(NULL::outbox, 0); CALL idgen_horizon(NULL)});
	my $id = insert('after');
	is(poll(), 'before after', 'a transaction that writes and polls, but makes no ID, holds nobody back');
	cmp_ok(horizon(), '>', $id, 'and the horizon passes the newest row');
	$writer->query_safe('ROLLBACK');

	$node->sql('CREATE DATABASE other');
	$node->safe_psql('other', 'CREATE EXTENSION idgen');
	my $other = $node->background_psql('other');
	$other->query_safe(q{BEGIN; SELECT idgen_next(); PREPARE TRANSACTION 'other'; BEGIN; SELECT idgen_next()});
	insert('later');
	is(poll(), 'before after later', 'nor does one in another database');
	is($node->sql('SELECT count(*) FROM idgen_horizon_holders()'), 0, 'and those are not listed');
	$other->query_safe(q{COMMIT; COMMIT PREPARED 'other'});
	$other->quit;

	$node->sql(q{BEGIN; SELECT idgen_next(); PREPARE TRANSACTION 'stuck'});
	my $pid = $writer->query_safe("BEGIN; SELECT idgen_next() \\gset\nSELECT pg_backend_pid()");
	my $holders = q{SELECT pid, gid, abs(extract(epoch FROM now() - since)) < 600 FROM idgen_horizon_holders()};
	is($node->sql("SET ROLE pg_monitor; $holders"), "|stuck|t\n$pid||t", 'the holders are listed, the oldest first');
	is($node->sql("SET ROLE reader; $holders"), "|stuck|t\n$pid||", "a plain role does not see when another's session drew");
	$writer->query_safe(q{COMMIT; COMMIT PREPARED 'stuck'});

	reset_outbox();
	is($node->sql(q{BEGIN; INSERT INTO outbox (note) VALUES ('own'); SELECT note FROM idgen_poll(NULL::outbox, 0); ROLLBACK}),
		'before', "a poll leaves out its own transaction's rows");
	return;
}

# At no time is there no open writer, and each outlasts any poll.
sub overlapping_writers
{
	my $session = $node->background_psql('postgres');
	my $query = 'SELECT max(id) FROM idgen_poll(NULL::outbox, 0)';
	my %readers = (
		'a new session that rolls back' => sub { $node->sql("BEGIN; $query; ROLLBACK") },
		'a read-only session' => sub { $session->query_safe("SET client_min_messages = error; BEGIN READ ONLY; $query; COMMIT") },
		'a transaction that has made an ID' => sub { $node->sql("BEGIN; SELECT idgen_next() \\gset\n$query; COMMIT") },
		'a caller of idgen_horizon' => \&horizon);

	for my $name (sort keys %readers)
	{
		my @writers = ($writer, $node->background_psql('postgres'));

		reset_outbox();
		$writers[0]->query_safe('BEGIN; SELECT idgen_next()');
		my $id = insert('wanted');
		ok( wait_for(
				$name,
				sub {
					@writers = reverse @writers;
					$writers[0]->query_safe('BEGIN; SELECT idgen_next()');
					$writers[1]->query_safe('COMMIT');
					return ($readers{$name}->() || 0) >= $id;
				}),
			"$name gets past overlapping writers");
		$writers[0]->query_safe('COMMIT');
		$_->quit for grep { $_ != $writer } @writers;
	}

	$writer->query_safe('BEGIN; SELECT idgen_next()');
	if ($node->name eq 'portable')
	{
		$node->sql(q{SELECT setval('idgen_internal.pending_bound', 0)});
		like(($node->psql('postgres', "BEGIN READ ONLY; $query"))[2], qr/WARNING: .*only within its session/, 'a new read-only session is warned');
	}
	$writer->query_safe("COMMIT; BEGIN; $query");
	is($node->error_of('SELECT idgen_portable.configure(sequence_bits => 11)'), '', 'a reader holds up no change of settings') if $node->name eq 'portable';
	$writer->query_safe('COMMIT');
	return $session->quit;
}

# The notes that a joined poll returns if "meanwhile" runs just after its statement has taken its snapshot.
sub poll_with_old_snapshot
{
	my ($meanwhile) = @_;
	my ($gate, $reader) = map { $node->background_psql('postgres') } 1 .. 2;

	$gate->query_safe('SELECT pg_advisory_lock(1)');
	$reader->query_until(qr/sent/, <<~'SQL');
		\echo sent
		SELECT string_agg(o.note, ' ') FROM idgen_poll(NULL::outbox, (SELECT 0 FROM pg_advisory_xact_lock(1))) p JOIN outbox o USING (id);
		SQL
	$node->wait_until(q{EXISTS (SELECT FROM pg_locks WHERE locktype = 'advisory' AND NOT granted)});
	$meanwhile->();
	$gate->quit;

	my $notes = $reader->query_safe('');
	$reader->quit;
	return $notes;
}

sub joined_poll
{
	reset_outbox();
	$writer->query_safe(q{BEGIN; INSERT INTO outbox (note) VALUES ('late')});
	insert('after');
	return is(poll_with_old_snapshot(sub { $writer->query_safe('COMMIT') }),
		'before', 'a poll ends before a row that the rest of its statement cannot see');
}

# While PREPARE waits for a standby, a snapshot lists its transaction twice.  So
# the new snapshot lists as many as the old one, although one has committed.
sub commit_beside_prepare
{
	reset_outbox();
	$node->append_conf('postgresql.conf', "synchronous_standby_names = 'absent'\nsynchronous_commit = local");
	$node->restart;

	my ($late, $preparing) = map { $node->background_psql('postgres') } 1 .. 2;
	$late->query_safe(q{BEGIN; INSERT INTO outbox (note) VALUES ('late')});
	$preparing->query_safe('BEGIN; SET synchronous_commit = on; SELECT pg_current_xact_id()');
	insert('after');

	my $notes = poll_with_old_snapshot(
		sub {
			$late->query_safe('COMMIT');
			$preparing->query_until(qr/sent/, "\\echo sent\nPREPARE TRANSACTION 'p';\n");
			$node->wait_until(q{EXISTS (SELECT FROM pg_stat_activity WHERE wait_event = 'SyncRep')});
		});
	is($notes, 'before', 'a transaction that is being prepared hides no commit from a poll');

	$node->sql(q{SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'});
	$_->quit for $late, $preparing;
	return;
}

sub horizon_is_no_id
{
	reset_outbox();
	is( $node->sql(<<~'SQL'), 0, 'the horizon is never the ID of a row, and passes each committed one');
		CREATE TEMP TABLE horizons (horizon bigint, newest bigint);
		DO $$
		DECLARE
		    horizon bigint;
		BEGIN
		    FOR round IN 1 .. 30 LOOP
		        INSERT INTO outbox (note) SELECT 'row' FROM generate_series(1, 5);
		        COMMIT;
		        CALL idgen_horizon(horizon);
		        INSERT INTO horizons SELECT horizon, max(id) FROM outbox;
		    END LOOP;
		END
		$$;
		SELECT count(*) FROM horizons WHERE horizon <= newest OR horizon IN (SELECT id FROM outbox);
		SQL
	return;
}

in_each_edition(
	sub {
		($node) = @_;
		$node->sql('CREATE TABLE outbox (id bigint PRIMARY KEY DEFAULT idgen_next(), note text); CREATE ROLE reader');
		$writer = $node->background_psql('postgres');
		$_->() for \&ways_to_draw, \&ways_to_end, \&who_holds_back, \&overlapping_writers, \&joined_poll, \&horizon_is_no_id;
		$writer->quit;
		commit_beside_prepare();
	});

done_testing();
