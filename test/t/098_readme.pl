# The README's three examples, as they are printed, run by a plain role that owns its database.
use strict;
use warnings FATAL => 'all';

use Idgen::Polling qw(in_each_edition);
use Idgen::Util qw(doc_blocks);
use Test::More;

my ($new_table, $serial_tables, $adoption, $consumer, @untested) = doc_blocks('README.md', 'sql');

is(scalar @untested, 0, 'every SQL block of the README is run here');

in_each_edition(
	sub {
		my ($node) = @_;
		my $run = sub { $node->sql($_[0], extra_params => [qw(-U app)]) };

		$node->sql('CREATE ROLE app LOGIN; ALTER DATABASE postgres OWNER TO app');

		like($run->($new_table), qr/\A\d{15,}[|]lamp[|]\d{4}-\S+ \S+\z/, "the README's new table returns its row by time");

		$run->($serial_tables);
		like(
			$run->($adoption),
			qr/[|]public[.]customers[.]id[|].*^1[|]Ada\n\d{15,}[|]Grace\z/ms,
			"the README's adoption reports a narrow key, keeps the old key, and gives a new row an ID");
		is($run->(q{INSERT INTO invoices (customer_id) SELECT max(id) FROM customers RETURNING id > customer_id}),
			't', "after the README's adoption, an invoice gets an ID and can refer to one");
		is($run->('SELECT * FROM idgen_check()'), '', "after the README's adoption, idgen_check() finds nothing");

		is($run->($consumer), "t\nlamp\ndesk", "the README's consumer gets the old row and the new row, in order");
		is($run->(q{SELECT item FROM idgen_consume(NULL::orders, 'shipping')}), '', "the README's consumer gets no row twice");
	});

done_testing();
