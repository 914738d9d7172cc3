# A reader's position across restarts, a promotion and an accepted clock, in both editions.
use strict;
use warnings FATAL => 'all';

use Idgen::Polling qw(in_each_edition);
use Idgen::Util qw(wait_for);
use Test::More;
use Time::HiRes ();

my ($position, $horizon);

# An offset of the clock, in seconds, after crashes that have each put IDs ahead of it
my $past_the_leads = 20;

sub insert
{
	my ($node, $note) = @_;
	return $node->sql("INSERT INTO outbox (note) VALUES ('$note') RETURNING id");
}

# Returns the notes of the next rows, and moves the position past them.
sub poll
{
	my ($node) = @_;
	my ($notes, $last) = split /[|]/, $node->sql("SELECT string_agg(note, ' '), max(id) FROM idgen_poll(NULL::outbox, $position)");

	$position = $last || $position;
	return $notes // '';
}

sub horizon_does_not_fall
{
	my ($node, $name) = @_;
	my $before = $horizon;

	$horizon = $node->sql('CALL idgen_horizon(NULL)');
	return cmp_ok($horizon, '>=', $before, "the horizon does not fall $name");
}

# "disrupt" returns the server that goes on.
sub prepared_survives
{
	my ($node, $name, $disrupt) = @_;

	$node->sql(q{BEGIN; INSERT INTO outbox (note) VALUES ('prepared'); PREPARE TRANSACTION 'p'});
	insert($node, 'before');
	is(poll($node), '', "before $name, a prepared transaction holds the poll back");
	$node = $disrupt->();
	insert($node, 'after');
	is(poll($node) . poll($node), '', "after $name, a prepared transaction holds the poll back");
	is($node->sql('SELECT gid FROM idgen_horizon_holders()'), 'p', "after $name, the prepared transaction is listed as a holder");

	my (undef, $result, $error) = $node->psql('postgres', 'CALL idgen_horizon(NULL)');
	ok($error ? $node->name =~ /^portable/ && $error =~ /could not find the horizon/ : $result >= $horizon, "after $name, no lower horizon is given");
	$node->sql(q{COMMIT PREPARED 'p'});
	is(poll($node), 'prepared before after', "after $name, every row comes once the prepared transaction commits");
	horizon_does_not_fall($node, "after $name");
	return $node;
}

# The server that goes on has its clock 2 s behind the last row.
sub position_survives
{
	my ($node, $name, $disrupt) = @_;

	insert($node, 'read');
	poll($node);
	horizon_does_not_fall($node, "before $name");
	insert($node, 'unread');
	$node = $disrupt->(($node->sql('SELECT extract(epoch FROM idgen_timestamp(max(id))) FROM outbox') - Time::HiRes::time()) - 2);

	is(wait_for('the unread row', sub { poll($node) }), 'unread', "after $name, a poll needs no new row to go on");
	cmp_ok(insert($node, 'new'), '>', $horizon, "after $name, a new ID is above the saved horizon");
	is(poll($node), 'new', "after $name, a new ID is above the saved position");
	horizon_does_not_fall($node, "after $name");
	return $node;
}

# After a crash, the portable edition's first writer holds a lock while it sets the counter again.
sub counter_being_set
{
	my ($node) = @_;
	my $lock = 'BEGIN; LOCK idgen_internal.counter_lock IN SHARE UPDATE EXCLUSIVE MODE';

	$node->crash;
	$node->start;
	my $writer = $node->background_psql('postgres');

	$writer->query_safe($lock);
	horizon_does_not_fall($node, 'while the counter is being set');
	$writer->quit;
	cmp_ok(insert($node, 'first'), '>', $horizon, 'the first ID is above a horizon that was read while the counter was being set');
	is(poll($node), 'first', 'a poll reads the first row after the counter was set');
	return;
}

sub promoted
{
	my ($primary, $standby, $offset) = @_;

	$primary->wait_for_catchup($standby);
	$primary->crash;
	$standby->set_clock($offset) if defined $offset;
	$standby->promote;
	return $standby;
}

sub standby_of
{
	my ($node, $name) = @_;
	my $standby = $node->copy($node->name . "_$name", has_streaming => 1);

	$standby->set_clock($past_the_leads);
	$standby->start;
	return $standby;
}

sub accepted_clock
{
	my ($node) = @_;

	$node->set_clock(3600);
	insert($node, 'future');
	is(poll($node), 'future', 'a row is read while the clock is an hour ahead');
	$node->sql('CALL idgen_horizon(NULL)');
	my $idle = $node->background_psql('postgres');
	$idle->query_safe('SET client_min_messages = error; SET default_transaction_read_only = on');
	$node->next_id;
	$idle->query_safe('SELECT FROM idgen_poll(NULL::outbox, 0)');

	# The portable edition accepts no clock while a transaction that has drawn is open.
	my $writer = $node->background_psql('postgres');
	$writer->query_safe('BEGIN');
	$writer->query_safe('SELECT idgen_next()') if $node->name eq 'c';
	$node->set_clock(60);
	my (undef, undef, $warning) = $node->psql('postgres', 'SELECT idgen_accept_clock()');
	like($node->error_of("SELECT * FROM idgen_poll(NULL::outbox, $position)"), qr/55000: .*ahead of the new IDs/,
		'a position from a clock that was ahead is refused once the right clock is accepted');

	($position) = $warning =~ /back to position (\d+)/ or die "no position in \"$warning\"";
	$writer->query_safe(q{INSERT INTO outbox (note) VALUES ('late')});
	insert($node, 'new');
	is(poll($node), '', 'an open transaction holds the poll back at its lower ID');
	$writer->query_safe('COMMIT');
	is(poll($node), 'late new', 'the position from the warning misses no new row');
	cmp_ok($node->sql('CALL idgen_horizon(NULL)'), '<', insert($node, 'next'), 'after an accepted clock, the horizon is below the next ID');
	poll($node);

	$writer->query_safe(q{BEGIN; INSERT INTO outbox (note) VALUES ('open')});
	$node->set_clock(3660);
	insert($node, 'past the future');
	is($idle->query_safe("SELECT note FROM idgen_poll(NULL::outbox, $position)"), '', 'a read-only session forgets its horizon from the wrong clock');
	$_->quit for $idle, $writer;
	return;
}

in_each_edition(
	sub {
		my ($node) = @_;

		($position, $horizon) = (0, 0);
		$node->sql('CREATE TABLE outbox (id bigint PRIMARY KEY DEFAULT idgen_next(), note text)');
		insert($node, 'first');
		poll($node);
		horizon_does_not_fall($node, 'at first');
		prepared_survives($node, 'a restart', sub { $node->restart; $node });
		prepared_survives($node, 'a crash', sub { $node->crash; $node->start; $node });
		position_survives($node, 'a crash', sub { $node->crash; $node->set_clock(@_); $node->start; $node });
		counter_being_set($node) if $node->name eq 'portable';
		$node->set_clock($past_the_leads);

		my $standby = standby_of($node, 'standby');
		like($standby->error_of($_), qr/55000: cannot poll on a standby/, "a standby refuses $_")
		  for 'SELECT * FROM idgen_poll(NULL::outbox, 0)', 'CALL idgen_horizon(NULL)';
		is($standby->sql('SELECT count(*) FROM idgen_horizon_holders()'), 0, 'a standby lists no holder');
		prepared_survives($node, 'a promotion', sub { promoted($node, $standby) });

		my $third = standby_of($standby, 'standby');
		position_survives($standby, 'a promotion', sub { promoted($standby, $third, @_) });
		$third->stop;

		$node->start;
		$node->sql(q{ROLLBACK PREPARED 'p'; TRUNCATE outbox});
		$position = 0;
		accepted_clock($node);
	},
	fake_clock => 1);

done_testing();
