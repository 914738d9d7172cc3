# Random histories keep the five rules of partition maintenance, and a mistake against each rule is caught.
use strict;
use warnings FATAL => 'all';

use Idgen::PartitionCampaign;
use Idgen::Partitions qw(start_server);
use Test::More;

my ($first_seed, $last_seed) = split /-/, $ENV{CAMPAIGN_SEEDS} // '1-4';
my %nodes = map { $_ => start_server($_, $_) } qw(C portable);
my %count;

$_->sql('CREATE ROLE web') for values %nodes;
for my $seed ($first_seed .. $last_seed)
{
	my $edition = $seed % 2 ? 'C' : 'portable';
	my $campaign = Idgen::PartitionCampaign->new(
		node => $nodes{$edition}, edition => $edition, seed => $seed, days => $ENV{CAMPAIGN_DAYS} // 14, count => \%count);

	is(join("\n", $campaign->run), '', "seed $seed, $edition edition");
}
diag join ', ', map { "$_: $count{$_}" } sort keys %count;
cmp_ok($count{'rows expired'}, '>', 0, 'rows did expire');

my @mistakes = (
	[ 1, ['archive'], 'expired_partitions', 'WHEN p.strangers && s.ids', 'WHEN false' ],
	[ 2, ['outage'], 'swap_default', 'FOREACH statement IN', q{EXECUTE format('UPDATE %s SET id = id', source); FOREACH statement IN} ],
	[ 3, [qw(quiet jump)], 'expired_partitions', 'WHEN idgen_internal.first_id_at(p.jumped_to) > cutoff_id', 'WHEN false' ],
	[ 4, [], 'revoking_statements', 'WHERE p.rel IS DISTINCT FROM model', 'WHERE false' ],
	[ 5, ['outage'], 'repair', 'PERFORM idgen_internal.with_locks(',
		q{EXECUTE format('LOCK %s', parent); PERFORM pg_sleep(0.3); LOCK public.accounts, public.notes; PERFORM idgen_internal.with_locks(} ]);

for my $case (@mistakes)
{
	my ($rule, $incidents, @mistake) = @$case;
	my $campaign = Idgen::PartitionCampaign->new(
		node => $nodes{portable}, edition => 'portable', seed => 1, days => 12, count => {}, mistake => \@mistake,
		incidents => [ (@$incidents) x 3 ], schema => { default => 1, accounts => 1, notes => 0, forced => 0 });

	like(join("\n", $campaign->run), qr/^rule $rule,/m, "a mistake in $mistake[0] breaks rule $rule");
}

done_testing();
