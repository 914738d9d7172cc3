# idgen53 in the C edition: its highest rates, and the cost of a call below them.
use strict;
use warnings FATAL => 'all';

use Idgen::Bench qw(bench_node combined_rate figure heading interleave median paired target);

# Nanoseconds for each call, in bursts that stay within the IDs of a millisecond.
# Between bursts, other work keeps the processor warm for over a millisecond.
sub burst_ns
{
	my ($session, $call) = @_;
	return sub { $session->query_safe("SELECT burst_ns('SELECT count($call) FROM (SELECT generate_series(1, 1000)) s', 20) / 1000") };
}

sub sustained
{
	my ($node, $ids, $sessions) = @_;
	return median(map { combined_rate($ids, ($node) x $sessions) } 1 .. 3);
}

heading('53-bit IDs');
my $node = bench_node('short', kind => 'idgen53');
target("Sustained, $_ session(s), of 128,000 IDs/s", 100 * sustained($node, 250_000, $_) / 128_000, '%', '>= 95') for 1, 2;

$node->append_conf('postgresql.conf', 'idgen.sequence_bits = 15');
$node->restart;
target("Sustained with 15 sequence bits, $_ session(s)", sustained($node, 2_000_000, $_), 'IDs/s', '>= 1000000') for 1, 2;

$node->append_conf('postgresql.conf', 'idgen.sequence_bits = 16');
$node->restart;
$node->sql(<<'SQL');
CREATE FUNCTION long_id() RETURNS bigint AS 'idgen', 'idgen_next' LANGUAGE C;

CREATE FUNCTION burst_ns(statement text, bursts int) RETURNS float8 LANGUAGE sql
RETURN (SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY seconds) * 1e9
        FROM (SELECT seconds_of('SELECT count(do_nothing()) FROM generate_series(1, 20000)'), seconds_of(statement) AS seconds
              FROM generate_series(1, bursts)) s);
SQL
my $session = $node->background_psql('postgres', timeout => 3600);
my %calls = (
	'idgen53' => 'idgen_next()',
	'64 bits' => 'long_id()',
	'nextval' => q{nextval(''uncached'')});
my $net = interleave(31, nothing => burst_ns($session, 'do_nothing()'), map { $_ => burst_ns($session, $calls{$_}) } keys %calls);

figure("Net cost of $_", paired($net, sub { $_[0] - $_[1] }, $_, 'nothing'), 'ns') for sort keys %calls;
target('idgen53 / nextval, net', paired($net, sub { ($_[0] - $_[2]) / ($_[1] - $_[2]) }, qw(idgen53 nextval nothing)), 'x', '<= 0.33');
figure('Waits for a millisecond meanwhile', $node->status('sequence_waits'), '');
$session->quit;
