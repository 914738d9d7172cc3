# The simulation's model answers as the registry's SQL does, and the comparison
# catches a mistake in any of the SQL's rules.
use strict;
use warnings FATAL => 'all';

use Idgen::Registry;
use Idgen::Util qw(passes_tap plant_mistake);
use PostgreSQL::Test::Utils;
use Test::More;

my $registry = Idgen::Registry->create('registry', q{'{1}'});
my ($routines) = run_command([qw(awk -f sql/inline.awk sql/registry/routines.sql sql/registry/embedded.sql)]);
my @compare = ('build/asan/conform', $registry->connstr('registry'));

$registry->operate($routines);
passes_tap(\@compare, 'the model and the SQL agree');

# Each is a name, the right text and the wrong text.
my @mistakes = (
	[ 'a renewal that lowers a ceiling', 'greatest(w.ceiling_ms, renew.ceiling_ms,' => 'greatest(renew.ceiling_ms,' ],
	[ 'a claim that trusts one clock', 'earlier_ms := least(clock_ms,' => 'earlier_ms := greatest(clock_ms,' ],
	[ 'no grace period', 'IS NULL THEN 0 ELSE grace_ms END' => 'IS NULL THEN 0 ELSE 0 END' ],
	[ 'a renewal of an expired lease', 'clock_ms > ceiling_ms OR now_ms' => 'now_ms' ],
	[ 'a release below the floor', 'greatest(w.floor_ms, last_ms)' => 'last_ms' ],
	[ 'no quarantine', 'IF earlier_ms <= s.quarantine_until_ms' => 'IF false' ],
	[ 'a quarantine that ignores how much was lost', 'lost_term_ms(last_write_ms,' => 'lost_term_ms(now_ms,' ],
	[ 'no hold on live leases', 'max_skew_ms() >= last_write_ms' => 'max_skew_ms() IS NULL' ],
	[ 'a renewal that does not check the lineage', 's := idgen_registry.check_lineage(s); refusal :=' => 'refusal :=' ],
	[ 'a nonce that is not compared', '(counter, nonce) = (w.counter, w.nonces[1])' => 'counter = w.counter' ],
	[ 'a term that ignores a full registry', 'least(s.lease_ms, greatest(10000, 5000 * free))' => 's.lease_ms' ],
	[ 'a promoted standby in the same bank', 'idgen_registry.bank(promotions, sequence_bits);' => 'idgen_registry.bank(0, sequence_bits);' ],
	[ 'an embedded floor below the old ceiling', 'greatest(w.ceiling_ms, after_ms)' => 'after_ms' ],
	[ 'restarts that use the whole bank', 'place <= (upper(bank) - lower(bank)) / 2,' => '' ]);

for my $mistake (@mistakes)
{
	my ($name, $correct, $wrong) = @$mistake;

	$registry->operate(plant_mistake($routines, $correct, $wrong));
	like((run_command([ 'setarch', '-R', @compare ]))[0], qr/^# seed \d+: call \d+ differs/m, "catches $name");
}

done_testing();
