# The portable edition before its first ID, in a new database and after a crash.
use strict;
use warnings FATAL => 'all';

use Idgen::Portable;
use Test::More;

my $poll = 'SELECT n FROM idgen_poll(NULL::outbox, 0)';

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
	is($node->sql($poll), "1\n2", "$kind: before the first ID, a poll gets the loaded rows up to the clock");
	is($node->sql("BEGIN READ ONLY; $poll"), "1\n2", "$kind: before the first ID, a read-only poll gets the loaded rows");
	is($node->sql(q{SELECT n FROM idgen_consume(NULL::outbox, 'mailer')}), "1\n2", "$kind: before the first ID, a consumer gets the loaded rows");

	# Without last_id, the writer looks like one that is in the middle of the first call.
	$node->set_clock('2030-01-01 00:00:00');
	$writer->query_safe('BEGIN; INSERT INTO outbox (n) VALUES (3)');
	$node->sql(q{INSERT INTO outbox (n) VALUES (4); SELECT setval('idgen_internal.last_id', 0, false)});
	$node->set_clock('+' . (1_893_456_120 - time));
	unlike($node->sql($poll), qr/4/, "$kind: no poll passes the first writer, though the clock stepped back after earlier polls");
	$writer->query_safe('COMMIT');
	$writer->quit;
	is($node->sql($poll), "1\n3\n4\n2", "$kind: a poll gets the first writer's row once it has committed");
	$node->stop;
}

done_testing();
