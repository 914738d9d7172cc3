# The simulation of the core, its power to catch mistakes, and its model.
use strict;
use warnings FATAL => 'all';

use Idgen::Registry;
use Idgen::Util qw(passes_tap);
use PostgreSQL::Test::Utils;
use Test::More;

command_like([ 'build/sim', 1, 5000 ], qr/^# 5000 seeds, up to 1024 generators/, 'thousands of seeds');
command_ok([ qw(setarch -R build/asan/sim), 5001, 200 ], 'more under the sanitizers');

my @mistakes = (
	[
		'renew lowering a ceiling', 'test/sim/model.c',
		'greatest(held_ms, wanted_ms)' => 'wanted_ms',
		qr/grants overlap/
	],
	[
		'release before close', 'src/core/lease.c',
		'idgen_generator_close(lease->generator, replacing)' => 'idgen_generator_last_ms(lease->generator)',
		qr/released below an ID|lies in no grant/
	],
	[
		'a floor ignored', 'src/core/generator.c',
		'if (start_ms < floor_ms)' => 'if (false)',
		qr/lies in no grant/
	],
	[
		'no quarantine after a failover', 'test/sim/faults.c',
		'lineage_changed = true' => 'lineage_changed = false',
		qr/grants overlap/
	]);
my @sources = grep { !/conform/ } glob 'src/core/*.c test/sim/*.c';

for my $mistake (@mistakes)
{
	my ($name, $file, $correct, $wrong, $expected) = @$mistake;
	my $directory = PostgreSQL::Test::Utils::tempdir();
	my $text = slurp_file($file);

	$text =~ s/\Q$correct\E/$wrong/ or die "$file no longer has \"$correct\"";
	append_to_file("$directory/mutant.c", $text);
	system_or_bail(qw(gcc -std=c11 -O1 -D_GNU_SOURCE -DIDGEN_EPOCH_MS=0 -Isrc -Itest -o),
		"$directory/sim", "$directory/mutant.c", grep { $_ ne $file } @sources);

	my ($report) = run_command([ "$directory/sim", 1, 2000 ]);
	my ($seed, $violation) = $report =~ /^# seed (\d+): (.*)/m;
	like($violation, $expected, "catches $name") or next;
	like((run_command([ "$directory/sim", $seed ]))[0], qr/^# seed $seed: \Q$violation\E$/m, "seed $seed replays it");
}

my $registry = Idgen::Registry->create('registry', q{'{1}'});
passes_tap([ 'build/asan/conform', $registry->connstr('registry') ], 'the model and the SQL agree');

done_testing();
