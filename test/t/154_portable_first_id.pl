# The portable edition before its first ID, in a new database and after a crash.
use strict;
use warnings FATAL => 'all';

use Idgen::Portable;
use Test::More;

my $poll = 'SELECT n FROM idgen_poll(NULL::outbox, 0)';
my $consume = q{SELECT n FROM idgen_consume(NULL::outbox, 'mailer')};

for my $kind (qw(idgen idgen53))
{
	my $node = Idgen::Portable->create($kind, kind => $kind, fake_clock => 1);
	my $writer = $node->background_psql('postgres');

	# A serial key, an ID from elsewhere, and one that is still ahead of the clock
	$node->set_clock('2030-01-01 00:01:00');
	$node->as_owner(
		q{CREATE TABLE outbox (id bigint PRIMARY KEY DEFAULT idgen_next(), n int);
		  INSERT INTO outbox VALUES (900000001, 1), (idgen_make(now() - interval '1 ms', 0, 0), 2),
		                            (idgen_make(now() + interval '1 hour', 0, 0), 0);
		  SELECT idgen_create_consumer('outbox', 'mailer')});
	is($node->sql("BEGIN READ ONLY; $poll"), '', "$kind: before the first ID, a read-only poll does not go by the clock");
	is($node->sql($poll), "1\n2", "$kind: before the first ID, a poll gets the loaded rows up to the clock");
	is($node->sql("BEGIN READ ONLY; $poll"), "1\n2", "$kind: before the first ID, a read-only poll gets as far as an earlier poll");
	is($node->sql($consume), "1\n2", "$kind: before the first ID, a consumer gets the loaded rows");

	$node->set_clock('2030-01-01 00:00:00');
	like($node->error_of('INSERT INTO outbox (n) VALUES (3)'), qr/ID002/, "$kind: no first ID is made while the clock is far behind what was read");

	$node->set_clock('2030-01-01 00:00:58');
	$writer->query_safe('BEGIN; INSERT INTO outbox (n) VALUES (3)');
	$node->sql('INSERT INTO outbox (n) VALUES (4)');
	$node->set_clock('+' . (1_893_456_120 - time));
	unlike($node->sql($poll), qr/4/, "$kind: no poll passes the first writer");
	$writer->query_safe('COMMIT');
	$writer->quit;
	is($node->sql($consume), "3\n4", "$kind: a consumer gets the first IDs, though the clock stepped back after it read loaded rows");
	$node->stop;
}

done_testing();
