# The manual's worker and recipes for consumers, as they are printed.
use strict;
use warnings FATAL => 'all';

use Idgen::Example qw(example);
use Idgen::Polling qw(in_each_edition);
use Idgen::Process;
use PostgreSQL::Test::Utils;
use Test::More;

my $node;

sub recipe
{
	my ($pattern, $page) = @_;
	return $node->sql('SET ROLE app; ' . example($page // 'polling', 'sql', $pattern));
}

sub send_topic
{
	my ($topic) = @_;
	return $node->sql("INSERT INTO outbox (topic, payload) VALUES ('$topic', '1')");
}

sub worker
{
	my $handled = PostgreSQL::Test::Utils::tempdir() . '/handled';
	my $caught_up = q{position = (SELECT max(id) FROM outbox) FROM idgen_consumers WHERE consumer = 'mailer'};

	recipe($_) for qr/CREATE TABLE outbox/, qr/GRANT SELECT/;
	like(recipe(qr/returns nothing/), qr/\A\d+[|]welcome[|].*\z/, "the manual's first two calls get its row once");
	like(recipe(qr/FROM idgen_consumers/), qr/\Aoutbox[|]mailer[|]\d+[|]00:00:00\z/, "the manual's query shows no lag after that row");
	send_topic('before');
	my $worker = Idgen::Process->start(
		[ '/usr/bin/python3', '-c', example('polling', 'python', qr/idgen_consume/), $node->connstr('postgres') . ' user=mail_service' ],
		output => $handled);
	$node->wait_until($caught_up);
	send_topic('during');
	$node->wait_until($caught_up);
	$node->crash;
	$node->start;
	send_topic('after');
	$node->wait_until($caught_up);
	$worker->finish('TERM');
	is(slurp_file($handled), "before 1\nduring 1\nafter 1\n", "the manual's worker handles each row once, with the manual's grants");
	return like($worker->output, qr/^reconnecting/, "the manual's worker survives a crash of the server");
}

sub recipes
{
	like(recipe(qr/idgen_drop_consumer/), qr/\At\n\d+\nt\z/, 'the manual creates, moves and drops a consumer');

	send_topic($_) for qw(bad good);
	recipe(qr/after => min/);
	is($node->sql(q{SELECT topic FROM idgen_consume(NULL::outbox, 'mailer', wait => '1 min')}), 'good', 'the manual steps over the next row, and no other');

	$node->sql(
		'SET ROLE app; CREATE TABLE orders (id bigint PRIMARY KEY) PARTITION BY RANGE (id); CREATE TABLE all_orders PARTITION OF orders DEFAULT;
		 INSERT INTO orders VALUES (7)');
	recipe(qr/ADD COLUMN arrival/);
	is($node->sql(q{INSERT INTO orders VALUES (3); SELECT id FROM idgen_consume(NULL::orders, 'shipping')}), "7\n3", "the manual's second column orders the rows by arrival");

	$node->sql(q{SET ROLE app; CREATE TABLE old_outbox AS SELECT -5::bigint AS id, 'negative' AS topic, '1'::jsonb AS payload});
	recipe(qr/DISABLE TRIGGER/);
	like($node->error_of(q{INSERT INTO outbox VALUES (1, '', '1')}), qr/23514/, "the manual's load leaves the guard on");

	my ($start) = slurp_file('docs/horizon.md') =~ /Start with\s+(-?\d+)/;
	like($node->sql('PREPARE next AS ' . example('horizon', 'sql', qr/idgen_poll/) . "EXECUTE next($start)"), qr/\A-5[|]negative/,
		'a poll that starts as the manual says gets a negative key');
	recipe($_, 'horizon') for qr/CREATE PROCEDURE/, qr/^CALL roll_up/m;
	return is($node->sql(q{SELECT messages FROM topic_totals WHERE topic = 'negative'}), 1, "the manual's rollup counts a negative key");
}

sub retention
{
	recipe(qr/idgen_set_partitioning/);
	$node->sql(q{INSERT INTO changes (payload) VALUES ('1')});
	return is($node->sql(q{SELECT payload FROM idgen_consume(NULL::changes, 'indexer', wait => '1 min')}), 1, "the manual's table with retention has a consumer");
}

sub data_only_dump
{
	my $dump = PostgreSQL::Test::Utils::tempdir() . '/dump';

	send_topic('unread');
	system_or_bail(qw(pg_dump -a -t outbox -t outbox_positions -f), $dump, $node->connstr('postgres'));
	$node->sql(q{TRUNCATE outbox; SELECT idgen_move_consumer('outbox', 'mailer', from_time => '-infinity')});
	recipe(qr/DELETE FROM outbox_positions/);
	$node->sql(slurp_file($dump));
	return is($node->sql(q{SELECT topic FROM idgen_consume(NULL::outbox, 'mailer', wait => '1 min')}), 'unread', "the manual's load of data alone keeps the position");
}

in_each_edition(
	sub {
		($node) = @_;
		$node->sql('CREATE ROLE app; CREATE ROLE mail_service LOGIN; GRANT CREATE ON SCHEMA public TO app');
		$_->() for \&worker, \&recipes, \&retention, \&data_only_dump;
	});

done_testing();
