# The time to adopt an application of many small tables, and to check it.
use strict;
use warnings FATAL => 'all';

use Idgen::Bench qw(bench_node figure heading interleave median paired_ratio target);
use Time::HiRes qw(time);

my ($few, $many) = (125, 500);
my $node = bench_node('node');
my (%steps, $databases);

sub seconds_of
{
	my ($database, $sql) = @_;
	my $started = time;

	$node->safe_psql($database, "SET client_min_messages = error; SET ROLE owner;\n$sql");
	return time - $started;
}

# Each table has a serial key, a foreign key, a reference with none, and 20 rows.
sub adoption
{
	my ($tables) = @_;

	return sub {
		my $database = 'app' . ++$databases;

		$node->sql("CREATE DATABASE $database OWNER owner");
		$node->safe_psql($database, 'CREATE EXTENSION idgen');
		seconds_of(
			$database, qq{
			SELECT format('CREATE TABLE t%s (id serial PRIMARY KEY, parent int REFERENCES t%s, author_id int, note text)', n, greatest(n / 2, 1)),
				   format('INSERT INTO t%s (parent) SELECT 1 FROM generate_series(1, 20)', n)
			FROM generate_series(1, $tables) n \\gexec});

		my %seconds = map { $_->[0] => seconds_of($database, $_->[1]) } [ 'idgen_check before', 'SELECT idgen_check()' ],
		  [ 'idgen_widen_all', 'CALL idgen_widen_all()' ], [ 'idgen_migrate_all', 'CALL idgen_migrate_all()' ], [ 'idgen_check after', 'SELECT idgen_check()' ];
		my $switched = $node->safe_psql($database, q{SELECT count(*) FROM pg_attrdef WHERE pg_get_expr(adbin, adrelid) = 'idgen_next()'});

		die "$switched of $tables keys were switched" if $switched != $tables;
		push @{ $steps{$tables}{$_} }, $seconds{$_} for keys %seconds;
		return $seconds{idgen_widen_all} + $seconds{idgen_migrate_all};
	};
}

$node->sql('CREATE ROLE owner');
heading($node->sql('SELECT version()') =~ s/ on .*//r . ': adopting an application');
my $times = interleave($ENV{ADOPTION_ROUNDS} // 3, map { $_ => adoption($_) } $few, $many);

figure("$many tables: $_", median(@{ $steps{$many}{$_} }), 's') for qw(idgen_widen_all idgen_migrate_all);
target("$many tables: $_", median(@{ $steps{$many}{$_} }), 's', '<= 2') for 'idgen_check before', 'idgen_check after';
figure("$few tables: both calls", median(@{ $times->{$few} }), 's');
target("$many tables: both calls", median(@{ $times->{$many} }), 's', '<= 60');
target("time for each table, among $many / among $few", paired_ratio($times, $many, $few) * $few / $many, 'x', '<= 1.25');
