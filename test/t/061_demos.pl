# The demos do what they say.
use strict;
use warnings FATAL => 'all';

use Idgen::Process;
use Test::More;

my %expected = (
	server => qr/\d+ rows\/s.*1000000 [|] +1000000.*ready.*Subplans Removed: 1[0-3]/s,
	fleet => qr/Killing.*datacenter 2.*again.*datacenter 1.*: 0 failed calls.*: 0 failed calls\n\d+ IDs, 0 duplicates/s,
	service => qr/"ids":\["\d+","\d+","\d+"\].*"created_at".*"state":"ready"/s);
my %demos = map { $_ => Idgen::Process->start(["test/demo/$_.sh"]) } keys %expected;

for my $name (sort keys %demos)
{
	is($demos{$name}->finish, 0, "$name succeeds");
	like($demos{$name}->output, $expected{$name}, "$name shows its result");
}

done_testing();
