# idgen_hide() against gen_random_uuid(), the usual way to a key that shows nothing.
use strict;
use warnings FATAL => 'all';

use Idgen::Bench qw(bench_node figure heading interleave median paired_ratio target);
use PostgreSQL::Test::Utils;

my $rows = 50_000;
my $key = q{'\x} . '5a' x 32 . q{'};
my $node = bench_node('node');
my $session = $node->background_psql('postgres', timeout => 3600);

$node->sql("CREATE TABLE ids AS SELECT id, idgen_hide(id, $key) AS hidden FROM unnest(idgen_next_batch($rows)) id; VACUUM ids");

sub ns_for_each_row
{
	my ($call) = @_;
	return sub { $session->query_safe("SELECT seconds_of(\$\$SELECT count($call) FROM ids\$\$)") * 1e9 / $rows };
}

heading($node->sql('SELECT version()') =~ s/ on .*//r . ': public forms, with the scan of a table');
my $times = interleave(
	61,
	gen_random_uuid => ns_for_each_row('gen_random_uuid()'),
	idgen_hide => ns_for_each_row("idgen_hide(id, $key)"),
	idgen_reveal => ns_for_each_row("idgen_reveal(hidden, $key)"),
	idgen_to_text => ns_for_each_row('idgen_to_text(id)'));
figure($_, median(@{ $times->{$_} }), 'ns') for sort keys %$times;
target('idgen_hide / gen_random_uuid', paired_ratio($times, qw(idgen_hide gen_random_uuid)), 'x', '<= 1');
$session->quit;
