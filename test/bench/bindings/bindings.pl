# A call from Python, Go and Java against that language's usual random UUID.
# Each program alternates the two, and prints the nanoseconds of both for each round.
use strict;
use warnings FATAL => 'all';

use Idgen::Bench qw(figure heading median target);
use Idgen::Binding qw(install_python install_go install_java);
use Idgen::Project;
use Idgen::Registry;

my $registry = Idgen::Registry->create('registry', q{'{1}'});
my $project = Idgen::Project->new('test/bench/bindings');

# With 16 sequence bits, no loop reaches the cap.
$ENV{REGISTRIES} = $registry->conninfo;
$ENV{WIDE_REGISTRY} = $registry->add_registry('wide', q{'{2,3,4}', sequence_bits => 16});

sub compare
{
	my ($language, $baseline, $target, $command) = @_;
	my ($version, @lines) = split /\n/, $project->run($command);
	my @rounds = map { [split] } @lines;

	heading("$language $version");
	figure("$language: a call, below the cap", median(map { $_->[0] } @rounds), 'ns');
	figure("$language: $baseline", median(map { $_->[1] } @rounds), 'ns');
	target("$language: times as fast as $baseline", median(map { $_->[1] / $_->[0] } @rounds), 'x', $target);
	return;
}

install_python();
compare('Python', 'uuid.uuid4()', '>= 3', 'python3 bench.py');

install_go();
compare('Go', 'uuid.New()', '>= 1', 'go mod edit -replace "idgen=$IDGEN/src/go"; go run .');

install_java();
compare('Java', 'UUID.randomUUID()', '>= 1', 'java --enable-native-access=ALL-UNNAMED Bench.java');
