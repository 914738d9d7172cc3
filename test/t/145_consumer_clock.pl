# Consumers miss no row after idgen_accept_clock(), whenever they next run.
use strict;
use warnings FATAL => 'all';

use Idgen::Consumers qw(consume_sql consume insert_notes wait_until_waiting);
use Idgen::Polling qw(in_each_edition);
use Idgen::Session;
use Test::More;

my $node;
my $hour = 3600;
my @consumers = qw(prompt midway late twice);
my $create = q{CREATE TABLE outbox (id bigint PRIMARY KEY DEFAULT idgen_next(), note text); INSERT INTO outbox (note) VALUES ('before');}
  . join '', map { "SELECT idgen_create_consumer('outbox', '$_');" } @consumers;

sub accept_clock
{
	my ($offset) = @_;

	$node->set_clock($offset);
	return $node->sql('SELECT idgen_accept_clock()') eq 't' || die 'the clock was not behind';
}

sub restart_and_pass
{
	my ($offset) = @_;

	$node->set_clock($offset);
	$node->restart;
	return $node->next_id;
}

in_each_edition(
	sub {
		($node) = @_;
		my $is_c = $node->name eq 'c';
		my $in_other = sub { $node->safe_psql('other', @_) };

		$node->sql($create);
		$node->sql('CREATE DATABASE other TEMPLATE template0') if $is_c;
		$in_other->("CREATE EXTENSION " . $node->kind . "; $create") if $is_c;

		$node->set_clock($hour);
		insert_notes($node, 'outbox', 'future');
		is(consume($node, 'outbox', $_), 'before future', "consumer $_ reads under a clock that is ahead") for qw(prompt late twice);
		$in_other->(q{INSERT INTO outbox (note) VALUES ('future');} . consume_sql('outbox', 'late')) if $is_c;
		my $midway = Idgen::Session->new($node, 'postgres', $node->sql('SELECT user'));
		$midway->sql('BEGIN; ' . consume_sql('outbox', 'midway'));

		# The portable edition's pg_sleep() would sleep through the hour.
		my $waiter = Idgen::Session->new($node, 'postgres', $node->sql('SELECT user'));
		wait_until_waiting($node, $waiter->start(consume_sql('outbox', 'prompt', q{wait => '1 min'}))) if $is_c;

		$node->set_clock(60);
		my $operator = Idgen::Session->new($node, 'postgres', $node->sql('SELECT user'))->start('SELECT idgen_accept_clock()');
		$operator->is_busy(0.2);
		$midway->sql('COMMIT');
		like($operator->finish, qr/^t$/m, 'the clock is accepted beside a batch in progress');
		insert_notes($node, 'outbox', 'first');
		$in_other->(q{INSERT INTO outbox (note) VALUES ('first')}) if $is_c;

		is($is_c ? $waiter->finish : consume($node, 'outbox', 'prompt'), 'first', 'a consumer gets the first new row, and no old one');
		is(consume($node, 'outbox', 'midway'), 'first', 'a consumer that was in a batch gets the first new row');
		insert_notes($node, 'outbox', 'second');
		is(consume($node, 'outbox', 'prompt'), 'second', 'a consumer goes back only once');
		is($node->sql(q{SELECT position < (SELECT min(id) FROM outbox WHERE note = 'first') FROM idgen_consumers WHERE consumer = 'late'}),
			't', 'the view and retention go by the position that a stopped consumer will go back to');

		restart_and_pass(2 * $hour);
		is(consume($node, 'outbox', 'late'), 'first second future', 'a consumer that was stopped until the clock passed its position misses no row');
		is($in_other->(consume_sql('outbox', 'late')), 'first future', 'a consumer in another database misses no row, even after a restart') if $is_c;

		$node->set_clock(4 * $hour);
		$node->next_id;
		accept_clock(3 * $hour);
		insert_notes($node, 'outbox', 'third');
		is(consume($node, 'outbox', 'twice'), 'first second future third', 'a consumer that was stopped through two accepted clocks misses no row');
		is(consume($node, 'outbox', 'late'), 'third', 'a consumer that followed the first accepted clock repeats nothing at the second');
	},
	fake_clock => 1);

done_testing();
