# The application's statements.  Each write goes to the schema and, in the same transaction, to its
# ledger, which no migration touches.  So every snapshot must show the same rows in both.
package Idgen::MigrationCampaign::Workload;

use strict;
use warnings FATAL => 'all';

use Idgen::MigrationCampaign::Schema qw(%LANE $COLUMNS $ROWS_PER_CLIENT);

sub new
{
	my ($class, $schema) = @_;
	return bless { schema => $schema }, $class;
}

# The statements for the schema and then for the ledger, each of which "@." stands for.
sub in_both
{
	my ($self, @statements) = @_;
	my $sql = join '', map { "$_;\n" } @statements;

	return join '', map { $sql =~ s/\@[.]/$_./gr } $self->{schema}->name, 'ledger';
}

# Adds a row for each row of the source, which gives "lane", "n" and, for a referring table, "id".
sub insert
{
	my ($self, $table, $source) = @_;
	my $schema = $self->{schema}->name;
	my $key = $self->{schema}->key_of($table);
	my ($key_column, $key_value) = $table eq 'orders' ? ('', '') : ("$key,", 'id,');

	return qq{
		WITH numbered AS (SELECT *, nextval('$schema.serial_numbers') AS number FROM ($source) source),
		added AS (
			INSERT INTO $schema.$table ($key_column $COLUMNS)
			SELECT $key_value lane, n, number, number, 0, 'user' || number || '\@x', 'rank=>new' FROM numbered
			RETURNING $key, $COLUMNS)
		INSERT INTO ledger.$table ($key, $COLUMNS) TABLE added;\n};
}

# A deferred foreign key lets the order change first, and the rows that refer to it afterwards.
sub change_orders
{
	my ($self, $change, $rows) = @_;
	my $schema = $self->{schema};
	my @tables = $schema->{deferred_keys} ? $schema->tables : 'orders';

	return $self->in_both(map { $change->("\@.$_", $schema->key_of($_)) . " WHERE $rows" } @tables);
}

sub delete_orders
{
	my ($self, $rows) = @_;
	return $self->change_orders(sub { "DELETE FROM $_[0]" }, $rows);
}

# Counts the rows that only one of the table and its ledger has, and shows one.  No row if they agree.
sub differences
{
	my ($self, $table, $rows) = @_;
	my ($actual, $expected) = map { "SELECT r::text FROM $_.$table r WHERE $rows" } $self->{schema}->name, 'ledger';

	return qq{
		SELECT format('table $table has %s rows %s, such as %s', count(*), fault, left(min(content), 200))
		FROM (SELECT 'too many', * FROM ($actual EXCEPT ALL $expected) extra
			UNION ALL
			SELECT 'too few', * FROM ($expected EXCEPT ALL $actual) missing) wrong (fault, content)
		GROUP BY fault};
}

# The same for every table.
sub all_differences
{
	my ($self, $rows) = @_;
	return map { $self->differences($_, $rows) } $self->{schema}->tables, 'audit';
}

sub row_functions
{
	my ($self) = @_;
	my $schema = $self->{schema};

	return (
		$schema->has('function that returns rows of a table') ? 'table_rows()' : (),
		$schema->has('function that returns rows of a view') ? 'view_rows()' : ());
}

# A query locks no function, so no swap can wait for a call that is under way.  Such a call fails if
# its rows change their type.  That is logged to be counted, and the next call must succeed.
sub function_check
{
	my ($self) = @_;
	my $query = join ' UNION ALL ', map { $self->differences($_, 'lane = wanted') } $self->row_functions or return '';

	return qq{
		CREATE FUNCTION ledger.function_differences(wanted int) RETURNS SETOF text LANGUAGE plpgsql AS \$\$
		BEGIN
			RETURN QUERY $query;
		EXCEPTION WHEN internal_error THEN
			IF SQLERRM !~ '^cache lookup failed for (function|type)' THEN
				RAISE;
			END IF;
			RAISE LOG 'a call was under way when its function was replaced';
			RETURN QUERY $query;
		END \$\$;};
}

# The differences in one lane of the views and functions that the application reads.
sub view_differences
{
	my ($self, $lane) = @_;
	my $schema = $self->{schema};

	return (
		$schema->has('stacked views') ? $self->differences('lower_view', "lane = $lane") : (),
		$self->row_functions ? "SELECT ledger.function_differences($lane)" : (),
		$schema->has('materialized view') ? map { $self->differences($_, 'true') } qw(summary summary_view) : ());
}

sub bulk_update
{
	my ($self) = @_;
	return $self->in_both(map { "UPDATE \@.$_ SET amount = amount + 1 WHERE lane = $LANE{bulk}" } $self->{schema}->tables);
}

# Reverses the slots of a lane's rows, or of its first few, and raises their amounts.
sub bulk_exchange
{
	my ($self, $lane, $last_n) = @_;
	my $rows = "lane = $LANE{$lane}" . ($last_n ? " AND n <= $last_n" : '');

	return $self->in_both(
		map { "UPDATE \@.$_ SET amount = amount + 1, slot = (SELECT min(slot) + max(slot) FROM \@.$_ WHERE $rows) - slot WHERE $rows" }
		  $self->{schema}->tables);
}

sub bulk_insert
{
	my ($self) = @_;

	return join '', $self->insert('orders', "SELECT $LANE{scratch} AS lane, generate_series(1, 300) AS n"),
	  map { $self->insert($_, "SELECT id, lane, n FROM ledger.orders WHERE lane = $LANE{scratch}") } $self->{schema}->referring_tables;
}

sub bulk_delete
{
	my ($self) = @_;
	return $self->delete_orders("lane = $LANE{scratch}");
}

# Two rows exchange their slots, which are equal for a moment, or their addresses, which never are.
sub exchanges
{
	my ($self, $table) = @_;
	my $pair = qq{
		SELECT coalesce(min(serial_no), 0) AS one, coalesce(max(serial_no), 0) AS other
		FROM ledger.$table WHERE lane = :lane AND n IN (:n, :m) \\gset\n};
	my $values = sub {
		my ($value) = @_;
		return join '',
		  map { "SELECT coalesce(min($value), '0') AS ${_}_value FROM ledger.$table WHERE serial_no = :$_ \\gset\n" } qw(one other);
	};
	my $set = sub { "UPDATE \@.$table SET $_[0] WHERE serial_no = :$_[1]" };
	my $address = sub { "email = 'user' || :$_[0]_value ::bigint || '\@x'" };

	return (
		$pair . $values->('slot') . "SET CONSTRAINTS ALL DEFERRED;\n"
		  . $self->in_both($set->('slot = :other_value', 'one'), $set->('slot = :one_value', 'other')),
		$pair . $values->(q{substring(email::text FROM '[0-9]+')})
		  . $self->in_both($set->(q{email = 'moving' || lane}, 'one'), $set->($address->('one'), 'other'), $set->($address->('other'), 'one')));
}

# The bodies of a client's transactions, in pgbench's language.
sub transactions
{
	my ($self) = @_;
	my $schema = $self->{schema};
	my $rows = 'lane = :lane AND n = :n';
	my $add_order = $self->insert('orders', 'SELECT :lane ::int AS lane, :n ::int AS n');
	my @bodies = (
		$add_order,
		$self->delete_orders($rows) . $add_order,
		"SAVEPOINT s;\n" . $self->delete_orders($rows) . "ROLLBACK TO s;\n" . $add_order,
		$self->delete_orders($rows) . $add_order . "ROLLBACK AND CHAIN;\n");

	for my $table ($schema->tables)
	{
		my $update = $self->in_both("UPDATE \@.$table SET amount = amount + 1 WHERE $rows");

		push @bodies, $update, "${update}SAVEPOINT s;\n${update}ROLLBACK TO s;\nSAVEPOINT t;\n${update}RELEASE t;\n",
		  $self->in_both("UPDATE \@.$table SET tags = 'rank=>changed', note = repeat(amount::text, 3000) WHERE $rows"),
		  $self->exchanges($table);
	}
	for my $table ($schema->referring_tables)
	{
		push @bodies, $self->insert($table, "SELECT id, lane, n FROM ledger.orders WHERE $rows"),
		  $self->in_both("DELETE FROM \@.$table WHERE $rows AND serial_no % 2 = 0");
	}
	push @bodies, $self->change_orders(sub { "UPDATE $_[0] SET $_[1] = -$_[1]" }, "$rows AND serial_no > 0")
	  if $schema->{key_type} !~ /ALWAYS/;
	push @bodies, $self->in_both("UPDATE \@.editor SET amount = amount + 1 WHERE $rows") if $schema->has('view with an INSTEAD OF trigger');

	# A difference is no number, so the cast fails and quotes it.
	push @bodies, map { "SELECT difference::int FROM ($_) found (difference);\n" }
	  (map { $self->differences($_, 'lane = :lane') } $schema->tables), $self->view_differences(':lane');
	return @bodies;
}

# The scripts for pgbench.  A transaction takes its snapshot some time before its first lock.
sub scripts
{
	my ($self, @levels) = @_;
	my $variables = qq{
		\\set lane $LANE{first_client} + :client_id
		\\set n random(1, $ROWS_PER_CLIENT)
		\\set m random(1, $ROWS_PER_CLIENT)
		\\set ms random(0, 10)};
	my $contended = $self->in_both("UPDATE \@.orders SET amount = amount + 1 WHERE lane = $LANE{shared} AND n = 1");
	my @scripts = ("BEGIN;\n$contended\\sleep 5 ms\nCOMMIT;") x 3;

	for my $level (@levels)
	{
		push @scripts,
		  map { "$variables\nBEGIN ISOLATION LEVEL $level;\nSELECT 1;\n\\sleep :ms ms\n$_\\sleep :ms ms\nCOMMIT;" } $self->transactions;
	}
	return @scripts;
}

1;
