# The manual's recipe for pg_partman.
use strict;
use warnings FATAL => 'all';

use Idgen::Node;
use Idgen::TimeQueries qw(explain_twice scanned);
use Idgen::Util qw(doc_blocks);
use Test::More;

my ($recipe) = grep { /create_parent/ } doc_blocks('docs/queries.md', 'sql');
my $node = Idgen::Node->create('partman');

$node->sql('CREATE SCHEMA partman; CREATE EXTENSION pg_partman SCHEMA partman');
$recipe =~ s/'range'/'native'/ if $node->sql(q{SELECT extversion FROM pg_extension WHERE extname = 'pg_partman'}) =~ /^4/;
$node->sql($recipe) for 1, 2;

my $start = $node->sql(q{SELECT min(from_time) FROM idgen_partitions('logs')});

# The first and last partitions, in days from the start.
sub days_covered
{
	return $node->sql("SELECT min(from_time) - '$start', max(from_time) - '$start' FROM idgen_partitions('logs')");
}

like($start, qr/ 00:00:00[+]00$/, 'partitions start at midnight UTC');
is(days_covered(), '00:00:00|14 days', 'and are made two weeks ahead');
unlike($node->sql(q{INSERT INTO logs (line) VALUES ('new') RETURNING tableoid::regclass}), qr/default/, 'a new row has a partition');
is( scalar scanned(explain_twice($node, "SELECT * FROM logs WHERE idgen_timestamp(id)::date = date '$start' + 3")),
	1, 'a query for one day reads one partition');

$node->sql("INSERT INTO logs VALUES (idgen_bound(timestamptz '$start' + '$_ days 1 hour')); SELECT partman.run_maintenance()")
  for 10, 20, 30, 40;
is(days_covered(), '10 days|54 days', 'maintenance makes new partitions and drops those over 30 days old');

done_testing();
