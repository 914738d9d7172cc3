# idgen_check finds a rule that narrows a key with INSERT ... SELECT.
use strict;
use warnings FATAL => 'all';

use Idgen::Partitions qw(in_each_edition);
use Test::More;

my $findings = q{SELECT severity, object FROM idgen_check()};

in_each_edition(
	sub {
		my ($node) = @_;

		$node->sql(
			q{CREATE TABLE orders (id bigserial PRIMARY KEY, total bigint); CREATE TABLE log (action text, subject int);
			  CREATE RULE logged AS ON DELETE TO orders DO ALSO INSERT INTO log SELECT 'delete', OLD.id AS "a {name}" WHERE OLD.total > 0});
		is($node->sql($findings), 'error|logged on public.orders', 'a rule that selects a key into an int has a finding');

		$node->sql(q{CALL idgen_widen('log', '{subject}')});
		is($node->sql($findings), '', 'widening the column that a rule selects into cures its finding');
	});

done_testing();
