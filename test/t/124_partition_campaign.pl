# Random histories keep the rules of partition maintenance.  The faults of release 1.2 are caught, and so are planted ones.
use strict;
use warnings FATAL => 'all';

use Idgen::PartitionCampaign;
use Idgen::Partitions qw(start_server);
use Idgen::Portable;
use PostgreSQL::Test::Utils qw(run_command);
use Test::More;

my ($first_seed, $last_seed) = split /-/, $ENV{CAMPAIGN_SEEDS} // '1-2';
my %nodes = map { $_ => start_server($_, $_, conf => 'wal_sender_timeout = 0') } qw(C portable);
my $subscriber = Idgen::Portable->create_empty('subscriber', conf => 'wal_retrieve_retry_interval = 50ms');
my %count;

$_->sql('CREATE ROLE web') for values %nodes;
for my $seed ($first_seed .. $last_seed)
{
	my $edition = $seed % 2 ? 'C' : 'portable';
	my $campaign = Idgen::PartitionCampaign->new(
		node => $nodes{$edition}, subscriber => $subscriber, edition => $edition, seed => $seed, days => $ENV{CAMPAIGN_DAYS} // 14, count => \%count);

	is(join("\n", $campaign->run), '', "seed $seed breaks no rule in the $edition edition");
}
diag join ', ', map { "$_: $count{$_}" } sort keys %count;
cmp_ok($count{'rows expired'}, '>', 0, 'rows expired during the campaign');

sub is_caught
{
	my ($name, $rule, $incidents, %options) = @_;
	my $campaign = Idgen::PartitionCampaign->new(
		node => $nodes{portable}, subscriber => $subscriber, edition => 'portable', seed => 1, days => 12, count => {},
		rule => $rule, incidents => [ (@$incidents) x 3 ], %options,
		schema => { default => 1, accounts => 1, notes => 0, forced => 0, hourly => 0, fenced => 0, %{ $options{schema} // {} } });
	my @faults = $campaign->run;

	note $faults[0] if @faults;
	return ok(scalar @faults, "the campaign finds that $name breaks rule $rule");
}

my @release = (script => (run_command([qw(gzip -dc test/releases/1.2.0/idgen-portable.sql.gz)]))[0]);
is_caught('a repair of 1.2 during a dump', 1, ['backup'], @release, stalled_dumps => 1);
is_caught('a short retention of 1.2 under a jump of 8 hours', 2, [qw(quiet jump)], @release, schema => { hourly => 1 }, jump => 8);
is_caught('a partition of 1.2', 3, [], @release);
is_caught('a killed repair of 1.2', 4, ['abandon'], @release, schema => { fenced => 1 });
is_caught('a publication that 1.2 does not report', 5, ['publication'], @release);

is_caught('retiring a stranger', 2, ['archive'], mistake => [ 'unless_protected', 'p.strangers && s.ids', 'false' ]);
is_caught('rewriting stranded rows', 6, ['outage'],
	mistake => [ 'swap_default', 'FOREACH addition IN', q{EXECUTE format('UPDATE %s SET id = id', source); FOREACH addition IN} ]);
is_caught(
	'taking locks one by one', 7, ['outage'],
	mistake => [
		'repair', 'PERFORM idgen_internal.with_locks(',
		q{EXECUTE format('LOCK %s', parent); PERFORM pg_sleep(0.3); LOCK public.accounts, public.notes; PERFORM idgen_internal.with_locks(}
	]);

done_testing();
