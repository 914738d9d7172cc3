# The Java library.
use strict;
use warnings FATAL => 'all';
use lib 'test/systems/bindings';

use Idgen::Binding qw(install_java);
use Idgen::Project;
use Scenarios qw(start_registry idgen_version check_example check_driver check_exit);
use Test::More;

start_registry();
check_example(install_java());

my $project = Idgen::Project->new('test/systems/bindings/java');
my $driver = 'java -XX:TieredStopAtLevel=1 --enable-native-access=ALL-UNNAMED Driver';
my $version = idgen_version();

like($ENV{CLASSPATH}, qr/idgen-\Q$version\E[.]jar$/, "the jar has idgen's version");
$project->run('javac Driver.java');
is($project->run("$driver messages"), "0 wrong\n", 'each virtual thread gets the message of its own error');
like($project->run("$driver overflow"), qr/^argument: lease_wait_ms must be/, 'a duration past 32 bits does not wrap');
like($project->run('java -p "${CLASSPATH#.:}" --add-modules idgen --enable-native-access=idgen -cp . Driver overflow'),
	qr/\Aargument: /, 'it works on the module path');
check_exit($project, $driver);
check_driver($project, $driver);

done_testing();
