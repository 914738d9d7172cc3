# The simulation of the core, and its power to catch mistakes.
use strict;
use warnings FATAL => 'all';

use Idgen::Util qw(plant_mistake);
use PostgreSQL::Test::Utils;
use Test::More;

my ($summary) = run_command([ 'build/sim', 1, 5000 ]);
like($summary, qr/\A# 5000 seeds, up to 1024 generators/, 'the simulation passes 5,000 seeds');
like($summary, qr/^# [1-9]\d* short IDs; [1-9]/m, 'the simulation makes short IDs, and meets refusals of them');
diag $_ for $summary =~ /^# (excused in [1-9].*)/gm;
command_ok([ qw(setarch -R build/asan/sim), 5001, 200 ], 'the simulation passes 200 more seeds under the sanitizers');
command_ok([ 'build/sim', 212_199 ], 'a crash loop under a clock far ahead leaves the spare worker ID');

# Each is a name, a file, the right text, the wrong text, and what must be reported.
my $overlap = qr/leases overlap/;
my $outside = qr/lies in no lease|below an ID/;
my @mistakes = (
	[
		'a renewal that lowers a ceiling', 'test/sim/model.c',
		'idgen_max(idgen_max(row->ceiling_ms, held->ceiling_ms), until_ms)' => 'until_ms',
		$overlap
	],
	[
		'a release before the close', 'src/core/lease.c',
		'idgen_generator_close(state->generator, replacing)' => 'idgen_generator_last_ms(state->generator)',
		$outside
	],
	[ 'an ignored floor', 'src/core/generator.c', 'if (start_ms < floor_ms)' => 'if (false)', $outside ],
	[ 'a lead that ignores the ceiling', 'src/core/generator.c', 'next.ms > ceiling_ms ||' => '', $outside ],
	[
		'a lead without a limit', 'src/core/generator.c',
		'next.ms - now.ms > atomic_load(&generator->max_lead_ms)' => 'false',
		qr/wrong time/
	],
	[ 'a start that ignores the IDs before it', 'src/core/lease.c', 'if (now.last_id_ms > 0 ||' => 'if (true ||', qr/out of order/ ],
	[
		'a random start that spills into the worker ID', 'src/core/generator.c',
		'idgen_max_sequence(bits - 1)' => 'idgen_max_sequence(bits + 1)', $outside
	],
	[
		'a bank without a spare', 'test/sim/model_embedded.c',
		'place == 1 ? free_by_ms + 1000 : after_ms) + 4 * (place <= size / 2)' => 'after_ms)', qr/did not recover/
	],
	[
		'a promoted standby in the same bank', 'test/sim/model_embedded.c',
		'model_bank_start(context->promotions,' => 'model_bank_start(0,', $overlap
	],
	[
		'an embedded floor below the old ceiling', 'test/sim/model_embedded.c',
		'idgen_max(best->ceiling_ms, after_ms);' => 'after_ms;', $overlap
	],
	[
		'a lease trimmed in the registry alone', 'src/core/lease.c',
		'lease->ceiling_ms); idgen_registries_make_due' => 'IDGEN_MAX_MS); idgen_registries_make_due',
		$outside
	],
	[ 'no quarantine', 'test/sim/model.c', 'earlier_ms <= model->quarantine_until_ms' => 'false', $overlap ],
	[
		'a quarantine that ignores how much was lost', 'test/sim/model.c',
		'lost_term_ms(model, last_write_ms, now_ms)' => 'lost_term_ms(model, now_ms, now_ms)', $overlap
	],
	[ 'no hold on live leases', 'test/sim/model.c', 'live_until_ms >= last_write_ms' => 'false', $overlap ],
	[
		'a renewal that does not check the lineage', 'test/sim/model.c',
		'check_lineage(model, context);' => 'if (!renewal) check_lineage(model, context);', $overlap
	],
	[ 'a nonce that is not compared', 'test/sim/model.c', '&& held->nonce == row->nonces[0]' => '', qr/two copies both hold/ ],
	[
		'a copy excused by its clock', 'test/sim/model.c',
		'refuse_skew(model, request, context);' => 'IDGEN_OUTCOME_SKEWED;', qr/not told to stop/
	],
	[ 'a retry taken for a copy', 'test/sim/model.c', '|| retry)' => ')', qr/taken for a copy/ ],
	[
		'a copy that goes on', 'src/core/lease.c',
		'not released */ retire_lease(state, false);' => 'not released */', $outside
	],
	[
		'a release that ignores the counter', 'test/sim/model.c',
		'IdgenLease held = request->lease; ModelRow *row = ' => 'IdgenLease held = request->lease; held.counter = INT64_MAX; ModelRow *row = ',
		qr/two copies both hold/
	],
	[ 'short IDs of another worker ID', 'src/core/short_id.h', 'first + count)' => 'first + count + 32)', qr/made twice|wrong time/ ],
	[ 'a short ID too many', 'src/core/short_id.h', 'first_from(first),' => 'first_from(first) - (first % 32 != 0),', qr/made twice/ ],
	[ "a short ID of backfill's", 'src/core/short_id.h', 'MASK) == 0;' => 'MASK) < 0;', qr/is backfill's/ ]);

my $directory = PostgreSQL::Test::Utils::tempdir();
my @compile = qw(gcc -std=c11 -O1 -D_GNU_SOURCE -DIDGEN_EPOCH_MS=0 -Isrc -Itest);
my %objects = map { $_ => "$directory/" . tr{/}{_}r . '.o' } grep { !/conform/ } glob 'src/core/*.c test/sim/*.c';
system_or_bail(@compile, '-c', $_, '-o', $objects{$_}) for keys %objects;

for my $mistake (@mistakes)
{
	my ($name, $file, $correct, $wrong, $expected) = @$mistake;
	my $mutant = plant_mistake(slurp_file($file), $correct, $wrong);

	# The one header is used by the ledger alone, where its guard keeps the original out.
	($file, $mutant) = ('test/sim/ledger.c', $mutant . slurp_file('test/sim/ledger.c')) if $file =~ /[.]h$/;
	unlink "$directory/mutant.c";
	append_to_file("$directory/mutant.c", $mutant);
	system_or_bail(@compile, '-o', "$directory/sim", "$directory/mutant.c", @objects{ grep { $_ ne $file } keys %objects });

	my ($report) = run_command([ "$directory/sim", 1, 20_000 ]);
	my ($seed, $violation) = $report =~ /^# seed (\d+): (.*)/m;
	like($violation, $expected, "the simulation catches $name") or next;
	like((run_command([ "$directory/sim", $seed ]))[0], qr/^# seed $seed: \Q$violation\E$/m, "seed $seed replays $name");
}

done_testing();
