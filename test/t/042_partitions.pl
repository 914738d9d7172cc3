# The manual's examples, and what pg_regress cannot show of creating partitions.
use strict;
use warnings FATAL => 'all';

use Idgen::Node;
use Idgen::Util qw(doc_blocks);
use Test::More;

my $node = Idgen::Node->create(
	'partitions',
	initdb => ['--encoding=UTF8'],
	conf => "allow_in_place_tablespaces = on\nmax_connections = 100");

subtest 'the manual' => sub {
	$node->wait_until(q{localtime < '23:59:00'});    # no day may end between two examples
	$node->sql($_) for grep { !/cron[.]schedule/ } doc_blocks('docs/partitioning.md', 'sql');    # see test/systems/partitions/cron.pl

	is( $node->sql(
			q{SELECT min(from_time)::date - current_date, max(to_time)::date - current_date, count(*)
			  FROM idgen_partitions('events') WHERE NOT is_default}),
		'-7|15|22',
		'the examples leave an unbroken run of days');
	is($node->sql('CALL idgen_maintain(); SELECT count(*) FROM events'), 1, 'which retention keeps');
};

subtest 'other sessions' => sub {
	my $call = q{SELECT count(*) FROM idgen_create_partitions('busy', '1 day', '2024-01-01', '2024-01-04');};
	my ($writer, $early, $late) = map { $node->background_psql('postgres') } 1 .. 3;

	$node->sql(
		q{CREATE TABLE busy (id bigint PRIMARY KEY) PARTITION BY RANGE (id);
		  CREATE TABLE busy_old PARTITION OF busy FOR VALUES FROM (MINVALUE) TO (100)});
	$writer->query_safe('BEGIN; INSERT INTO busy VALUES (1)');
	is($early->query_safe("BEGIN; $call"), 3, 'an open write does not hold a call up');
	is($writer->query_safe('INSERT INTO busy VALUES (2); SELECT count(*) FROM busy; COMMIT'),
		2, 'nor does the call hold up reads and writes');

	$late->query_until(qr/calling/, "\\echo calling\n$call\n");
	$node->wait_until(q{EXISTS (SELECT FROM pg_locks WHERE relation = 'busy'::regclass AND NOT granted)});
	$early->query_safe('COMMIT');
	is($late->query_safe(''), 0, 'a second caller waits, then finds nothing to do');
	$_->quit for $writer, $early, $late;
};

subtest 'long names of three-byte characters' => sub {
	my $stem = '\65E5' x 20;

	for my $ending (qw(\4E00 \4E8C))
	{
		my $table = qq{U&"$stem$ending"};

		is( $node->sql(
				qq{CREATE TABLE $table (id bigint PRIMARY KEY) PARTITION BY RANGE (id);
				   SELECT count(*) FROM idgen_create_partitions(U&'$stem$ending', '1 day', '2024-01-01', '2024-01-03') p
				   WHERE p::text ~ U&'^"\\65E5{14}_[0-9a-f]{8}_2024_01_0[12]"\$'}),
			2,
			'are cut between characters, and keep their dates');
	}
};

is( $node->sql(
		q{CREATE TABLESPACE "Cold Store" LOCATION '';
		  CREATE TABLE cold (id bigint) PARTITION BY RANGE (id) TABLESPACE "Cold Store";
		  SELECT idgen_create_partitions('cold', '1 year', '2024-01-01', '2025-01-01');
		  SELECT tablespace FROM pg_tables WHERE tablename = 'cold_2024'}),
	"cold_2024\nCold Store",
	"a partition is in its parent's tablespace");

$node->sql('CREATE TABLE many (id bigint PRIMARY KEY, payload text) PARTITION BY RANGE (id)');
my $hours = q{SELECT count(*) FROM idgen_create_partitions('many', '1 hour', '2024-01-01', timestamptz '2024-01-01' + '%d hours')};
like($node->error_of(sprintf $hours, 1001), qr/54000: too many partitions/, '1,001 steps are refused');
is($node->sql(sprintf $hours, 1000), 1000, '1,000 fit in a lock table of the default size');

done_testing();
