# Random schemas are widened and partitioned beside random workloads, and end with the rows of a ledger
# and the behavior of a twin that got a plain ALTER TABLE.
#
# With MIGRATION_RELEASE, the campaign runs against that release's portable script instead, and must
# catch its faults.
use strict;
use warnings FATAL => 'all';

use Idgen::MigrationCampaign;
use Idgen::MigrationCampaign::Features qw(features conditions);
use Idgen::Node;
use Idgen::Portable;
use Idgen::Util qw(seconds_now);
use List::Util qw(pairkeys uniq);
use PostgreSQL::Test::Utils qw(system_or_bail);
use Test::More;

my $round = Idgen::MigrationCampaign::round();
my @seeds = map { /(\d+)-(\d+)/ ? $1 .. $2 : $_ } split /,/, $ENV{MIGRATION_SEEDS} || "1-$round";
my $release = $ENV{MIGRATION_RELEASE};
my (%nodes, %count, %seeds_by_fault);

sub start_server
{
	my ($edition) = @_;
	my $script = Idgen::Portable::script();
	my $node;

	if ($release)
	{
		$script = PostgreSQL::Test::Utils::tempdir() . '/idgen-portable.sql';
		system_or_bail('sh', '-c', 'gzip -cd "$0" >"$1"', "test/releases/$release/idgen-portable.sql.gz", $script);
	}
	if ($edition eq 'C')
	{
		$node = Idgen::Node->create($edition);
		$node->sql('CREATE ROLE owner LOGIN');
	}
	else
	{
		$node = Idgen::Portable->create_empty($edition);
	}
	Idgen::MigrationCampaign::prepare_server($node, $edition eq 'C' ? 'CREATE EXTENSION ' . $node->kind : "\\i $script");
	return $node;
}

for my $seed (@seeds)
{
	# The editions change places in each round, so that both take every course.
	my $edition = $release || ($seed + int($seed / $round)) % 2 ? 'portable' : 'C';
	my $run = Idgen::MigrationCampaign->new(
		node => $nodes{$edition} //= start_server($edition), seed => $seed, release => $release, count => \%count);
	my $started = seconds_now();
	my @faults = $run->run;

	note sprintf 'seed %d took %.1f s: %s', $seed, seconds_now() - $started, $run->description;
	push @{ $seeds_by_fault{$_} }, $seed for uniq map { /^([^:]+)/ } @faults;
	if ($release) { diag "seed $seed: " . s/\n.*//sr for grep { !/^changed (?:behavior|definition)/ } @faults; }
	else { ok(!@faults, "seed $seed finds no fault in the $edition edition") or diag join "\n", $run->description, @faults; }
}
diag "$_: $count{$_}" for sort keys %count;
diag "$_, in seeds @{ $seeds_by_fault{$_} }" for sort keys %seeds_by_fault;

if ($release)
{
	ok($seeds_by_fault{'wrong rows after online'}, "the campaign catches wrong rows in release $release");
	ok($seeds_by_fault{'changed policy after online'}, "the campaign catches a changed policy in release $release");
}
elsif (uniq(grep { $_ >= 1 && $_ <= $round } @seeds) == $round)
{
	my @branches = (
		(map { "schema: $_" } (map { $_->{name} } features()), pairkeys(conditions()), 'partitioned referring table'),
		(map { "route: $_" } qw(online plan partition)),
		(map { "caller: $_" } qw(owner member superuser)),
		(map { "delayed by: $_" } 'idle reader', 'old snapshot'),
		(map { "incident: $_" } 'cancel', 'kill', 'undo', 'vacuum', 'vacuum full', 'bulk update', 'bulk exchange',
			'bulk insert and delete', 'slow delete of rows in reused places', 'planted change', 'planted delete',
			'planted loss of the log'),
		'planted differences found', 'snapshots read across a swap', 'transactions');

	is(join(', ', grep { !$count{$_} } @branches), '', 'every rare branch of the campaign ran');
}

done_testing();
