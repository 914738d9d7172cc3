# A materialized view stays bound to the first partition until it is rebuilt.  If that is
# interrupted, a refresh has every row or fails.
use strict;
use warnings FATAL => 'all';

use Idgen::Partitions qw(in_each_edition set_day as_owner error_as_owner);
use PostgreSQL::Test::Utils qw(run_command);
use Test::More;

my $partition = q{CALL idgen_partition_table('orders', '1 day')};
my $refresh = 'REFRESH MATERIALIZED VIEW listed; SELECT count(*) FROM listed';
my $leftovers = q{SELECT count(*) FROM pg_statistic_ext WHERE stxname ~ '^idgen_'};

in_each_edition(
	sub {
		my ($node) = @_;

		as_owner(
			$node, q{
			CREATE TABLE orders (id bigint PRIMARY KEY DEFAULT idgen_next());
			INSERT INTO orders DEFAULT VALUES;
			CREATE FUNCTION is_fine() RETURNS boolean LANGUAGE plpgsql STABLE AS $$
			BEGIN
				IF current_setting('test.fail', true) = 'on' AND to_regclass('public.orders_old') IS NOT NULL THEN
					RAISE disk_full;
				END IF;
				RETURN true;
			END $$;
			CREATE MATERIALIZED VIEW listed AS SELECT id FROM orders WHERE is_fine()});
		like(error_as_owner($node, "SET test.fail = on; $partition"), qr/53100: could not rebuild/, 'a partitioning is interrupted before it has rebuilt a view');
		is(as_owner($node, "INSERT INTO orders DEFAULT VALUES; $refresh"), 2, 'a refresh works while the first partition takes every new row');

		set_day($node, 1);
		as_owner($node, 'CALL idgen_maintain(); INSERT INTO orders DEFAULT VALUES');
		like(error_as_owner($node, $refresh), qr/55000: materialized view public.listed cannot be refreshed until/,
			'a refresh fails once new rows go to other partitions');
		is(as_owner($node, 'CREATE MATERIALIZED VIEW newer AS TABLE orders; REFRESH MATERIALIZED VIEW newer; SELECT count(*) FROM newer'),
			3, 'a view of the partitioned table can be refreshed while the partitioning is unfinished');
		is(as_owner($node, 'UPDATE orders SET id = id; ANALYZE orders; SELECT count(*) FROM orders'), 3, 'the partitioned table works while the partitioning is unfinished');

		$node->sql('CREATE DATABASE restored OWNER owner');
		is($node->error_of((run_command([ 'pg_dump', $node->connstr('postgres') ]))[0], 'restored'), '', 'a dump of an interrupted partitioning loads');
		like($node->error_of($refresh, 'restored'), qr/55000: .*cannot be refreshed until/, 'a refresh fails in the restored dump too');
		is($node->safe_psql('restored', "$partition; $refresh"), 3, 'the partitioning can be finished in the restored dump');

		as_owner($node, $partition);
		is(as_owner($node, $refresh), 3, 'after the call is repeated, a refresh has the rows of every partition');
		is($node->sql($leftovers), 0, 'the finished partitioning leaves nothing on the first partition');
	});

done_testing();
