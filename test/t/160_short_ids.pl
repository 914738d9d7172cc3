# idgen53 in both editions: one kind to a database, dumps, JavaScript, backfill and the ends of time.
use strict;
use warnings FATAL => 'all';

use Idgen::Node;
use Idgen::Portable;
use Idgen::Util qw(ascending doc_blocks);
use PostgreSQL::Test::Utils;
use Test::More;

my ($first_use, undef, $spreading_insert) = doc_blocks('docs/short-ids.md', 'sql');
my %other = (idgen => 'idgen53', idgen53 => 'idgen');

sub script { return "\\i build/$_[0]-portable.sql\n"; }

sub dump_of
{
	my ($node, $database, @options) = @_;
	return (run_command([ 'pg_dump', @options, $node->connstr($database) ]))[0];
}

# Each kind gets a database of its own name, and one named KIND_script.
sub holds_one_kind
{
	my ($node) = @_;

	for my $kind (sort keys %other)
	{
		my $refusal = qr/42710: cannot install $other{$kind} in a database that has $kind\n.*HINT:  Use another/s;

		$node->sql("CREATE DATABASE $kind; CREATE DATABASE ${kind}_script");
		$node->safe_psql($kind, "CREATE EXTENSION $kind");
		$node->safe_psql("${kind}_script", script($kind));
		for my $database ($kind, "${kind}_script")
		{
			like($node->error_of("CREATE EXTENSION $other{$kind}", $database), $refusal, "$database refuses the other kind's extension");
			like($node->error_of(script($other{$kind}), $database), $refusal, "$database refuses the other kind's script");
			is( $node->safe_psql($database, q{SELECT id_bits, idgen_next() < 2 ^ 53, now() - idgen_timestamp(idgen_last()) < '1 min' FROM idgen_status}),
				$kind eq 'idgen' ? '64|f|t' : '53|t|t', "$database shows its kind, and makes IDs of it");
		}
		is($node->error_of(script($kind), "${kind}_script"), '', "the script of $kind runs a second time");
	}
	return;
}

sub dumps_keep_their_kind
{
	my ($node) = @_;

	for my $kind (sort keys %other)
	{
		my $data = dump_of($node, $kind, '--data-only');
		my $missing = qr/"idgen_internal[.]${kind}_epoch_ms_must_match_the_dump" does not exist/;

		like($node->error_of(dump_of($node, $kind), $other{$kind}), qr/cannot install $kind in/, "a dump of $kind fails under the other kind");
		like($node->error_of($data, $_), $missing, "the data of $kind fails in $_") for $other{$kind}, "$other{$kind}_script";
		is($node->error_of($data, $_), '', "the data of $kind loads in $_") for $kind, "${kind}_script";
	}
	is($node->error_of('DROP EXTENSION idgen; CREATE EXTENSION idgen53', 'idgen'), '', 'a database without IDs can change its kind');
	return;
}

# The manual's commands for moving between the editions leave out all of idgen but the check of the kind.
sub moves_keep_their_kind
{
	my ($node) = @_;
	my ($commands) = grep { /pg_restore --list/ } doc_blocks('docs/portable.md', 'sh');

	for my $move ([qw(idgen53 idgen)], [qw(idgen53_script idgen)], [qw(idgen idgen53)], [qw(idgen53 idgen53)])
	{
		my ($source, $kind) = @$move;
		local @ENV{qw(SOURCE TARGET)} = map { $node->connstr($_) } $source, "${kind}_script";
		my @command = (qw(env -C), PostgreSQL::Test::Utils::tempdir(), qw(sh -ec), $commands);

		$source eq $kind
		  ? command_ok(\@command, "$source moves to the script of its kind")
		  : command_fails_like(\@command, qr/_epoch_ms_must_match_the_dump" does not exist/, "$source does not move to the script of $kind");
	}
	return;
}

# Returns how many of 1,000 rows are found again by the IDs that Node has parsed and printed.
sub rows_found_through_node
{
	my ($node, $database) = @_;
	my $json = $node->safe_psql(
		$database, q{CREATE TABLE sent (id bigint PRIMARY KEY DEFAULT idgen_next(), n int);
		             INSERT INTO sent (n) SELECT generate_series(1, 1000);
		             SELECT json_agg(sent) FROM sent});
	my ($returned) = run_command([ 'node', '-p', 'JSON.stringify(JSON.parse(process.argv[1]))', $json ]);

	return $node->safe_psql($database, "SELECT count(*) FROM json_populate_recordset(NULL::sent, '$returned') r JOIN sent USING (id, n)");
}

sub leaves_room_for_backfill
{
	my ($node, $bits) = @_;
	my $ids_per_ms = 1 << ($bits - 5);

	return is(
		$node->sql(
			qq{WITH made AS (SELECT unnest(idgen_next_batch(20000)) AS id UNION ALL SELECT idgen_next() FROM generate_series(1, 20000))
			   SELECT count(DISTINCT id), count(*) FILTER (WHERE id % 128 = 127), bool_and(p.worker_id = s.worker_id AND p.sequence < $ids_per_ms),
			          bool_or(p.sequence % 128 = least(126, $ids_per_ms - 2))
			   FROM made, idgen_parts(id) p, idgen_status s}),
		'40000|0|t|t',
		"with $bits sequence bits, IDs differ, keep to their worker ID, and none is backfill's");
}

sub backfills
{
	my ($node) = @_;
	my @blocks = doc_blocks('docs/backfill.md', 'sql');
	my ($script) = map { s/^INSERT INTO order_ids.*?;\n/$spreading_insert/msr } grep { /^INSERT INTO order_ids/m } @blocks;
	my $time = q{'2023-05-01 12:00+00'};

	is( $node->sql(
			qq{SELECT count(DISTINCT id), bool_and(id % 128 = 127 AND idgen_timestamp(id) = $time)
			   FROM generate_series(1, 4) slice, generate_series(1, 8) n, idgen_backfill_id($time, n, slice, 4) id}),
		'32|t', 'a millisecond has 32 backfill IDs, which no generator makes');
	like($node->error_of("SELECT idgen_backfill_id($time, 33)"), qr/22003.*from 1 to at most 32/s,
		'a 33rd backfill ID in one millisecond is refused');

	# 3,000 rows at one instant, others in its way, and some that have no time
	$node->sql(
		q{DROP TABLE orders;
		  CREATE TABLE orders (id serial PRIMARY KEY, created_at timestamptz);
		  CREATE TABLE order_lines (order_id int REFERENCES orders, item int);
		  INSERT INTO orders (created_at) SELECT '2024-02-29 10:00:00.0005+00' FROM generate_series(1, 3000);
		  INSERT INTO orders (created_at) SELECT timestamptz '2024-02-29 10:00:01+00' - n * interval '1 ms' FROM generate_series(0, 998) n;
		  INSERT INTO orders (created_at) SELECT NULL FROM generate_series(1, 100);
		  INSERT INTO order_lines SELECT id, id FROM orders;
		  CALL idgen_migrate('orders', 'id');});
	$node->sql($script) for 1, 2;
	return is(
		$node->sql(
			q{SELECT count(DISTINCT id), bool_and(id > previous), max(idgen_timestamp(id) - created_at) < '100 ms',
			         bool_and(idgen_timestamp(id) = created_at) FILTER (WHERE created_at > '2024-02-29 10:00:00.1+00')
			  FROM (SELECT *, lag(id) OVER (ORDER BY created_at NULLS FIRST, item) AS previous FROM orders JOIN order_lines ON order_id = id) o}),
		'4099|t|t|t', "the manual's backfill spreads a crowded millisecond, in order, and moves no other row");
}

sub lasts_until_2089
{
	my ($node) = @_;

	$node->set_clock('2089-09-06 15:47:35.551');
	my @ids = $node->ids(60);
	ok(ascending(@ids) && $ids[0] >= 2**53 - 4096 && $ids[-1] < 2**53, 'the IDs of the last millisecond are below 2^53');
	$node->set_clock('2089-09-06 15:47:36');
	return like($node->error_of('SELECT idgen_next()'), qr/ID003/, 'calls fail after the last millisecond');
}

for my $class (qw(Idgen::Node Idgen::Portable))
{
	my $is_portable = $class eq 'Idgen::Portable';
	my $node = $class->create($is_portable ? 'portable' : 'c', kind => 'idgen53', fake_clock => 1);

	subtest $node->name . ' edition' => sub {
		holds_one_kind($node);
		moves_keep_their_kind($node) unless $is_portable;
		cmp_ok(rows_found_through_node($node, 'idgen_script'), '<', 100, 'JSON.parse rounds 64-bit IDs');
		is(rows_found_through_node($node, 'postgres'), 1000, 'every short ID finds its row after JSON.parse');
		dumps_keep_their_kind($node);

		like($node->sql($first_use =~ s/^CREATE EXTENSION.*//r), qr/^\{"id":\d{15,16},/, "the manual's first use gives a short ID");
		$node->sql('CREATE TABLE long_ids (id bigint PRIMARY KEY); INSERT INTO long_ids VALUES (926605078255653547)');
		like($node->error_of(q{CALL idgen_migrate('long_ids', 'id')}), qr/above the IDs of today/, 'a key with a 64-bit ID is not adopted');
		backfills($node);

		for my $bits (10, 15, 12)
		{
			$node->append_conf('postgresql.conf', "idgen.sequence_bits = $bits");
			$is_portable ? $node->sql("SELECT idgen_portable.configure(sequence_bits => $bits)") : $node->restart;
			$node->wait_for_status(q{state = 'ready'});
			leaves_room_for_backfill($node, $bits);
			is($node->sql('SELECT count(DISTINCT id) FROM unnest(idgen_next_batch(1000000)) id'), 1_000_000, 'the largest batch has distinct IDs')
			  if $bits == 15 && !$is_portable;
		}
		lasts_until_2089($node);
	};
	$node->stop;
}

done_testing();
