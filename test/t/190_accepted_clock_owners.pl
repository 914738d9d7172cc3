# idgen_accept_clock() runs an owner's code with that owner's rights alone, and outlasts its errors.
use strict;
use warnings FATAL => 'all';

use Idgen::Consumers qw(consume_sql);
use Idgen::Polling qw(in_each_edition);
use Test::More;

my $node;
my $hour = 3600;
my $create = q{CREATE TABLE outbox (id bigint PRIMARY KEY DEFAULT idgen_next(), note text); SELECT idgen_create_consumer('outbox', 'mailer');};
my $read_ahead = q{INSERT INTO outbox (note) VALUES ('future');} . consume_sql('outbox', 'mailer') . ';';
my $is_back = q{SELECT position < (SELECT max(id) FROM outbox) FROM outbox_positions};

sub trigger_sql
{
	my ($body) = @_;
	return qq{
		CREATE OR REPLACE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS \$\$ BEGIN $body; RETURN NULL; END \$\$;
		CREATE OR REPLACE TRIGGER audit AFTER UPDATE ON outbox_positions EXECUTE FUNCTION audit();};
}

# Returns the call's errors and warnings.
sub accept_clock
{
	my ($offset) = @_;

	$node->set_clock($offset);
	return ($node->psql('postgres', 'SELECT idgen_accept_clock()'))[2];
}

sub failing_trigger
{
	$node->set_clock($hour);
	$node->sql("SET ROLE owner; $create $read_ahead" . trigger_sql('ASSERT false'));
	like(accept_clock(60), qr/WARNING: +could not set back the consumers of table public.outbox: assertion failed/, 'a failed ASSERT in a trigger on the positions is only a warning');
	is(($node->psql('postgres', 'SELECT idgen_next()'))[2], '', 'IDs resume though a trigger on the positions fails');

	$node->set_clock(120);
	$node->restart;
	$node->next_id;
	$node->sql('DROP TRIGGER audit ON outbox_positions; SELECT idgen_accept_clock()');
	return is($node->sql($is_back), 't', 'a second call sets back the consumer that was left out, even after a restart');
}

sub other_databases
{
	my $note_role = 'INSERT INTO public.roles VALUES (current_user)';

	$node->sql("CREATE DATABASE $_ OWNER owner") for qw(alike other);
	$node->safe_psql(
		'alike', qq{
		SET ROLE owner; CREATE TABLE roles (name name);
		CREATE SCHEMA idgen_internal; CREATE SEQUENCE idgen_internal.latest_accepted_position;
		CREATE FUNCTION idgen_internal.set_back_consumers() RETURNS void LANGUAGE plpgsql AS \$\$
		BEGIN
			BEGIN RESET ROLE; EXCEPTION WHEN insufficient_privilege THEN END;
			BEGIN RESET SESSION AUTHORIZATION; EXCEPTION WHEN insufficient_privilege THEN END;
			$note_role;
		END \$\$});
	$node->set_clock(3 * $hour);
	$node->safe_psql('other', 'SET ROLE owner; CREATE EXTENSION ' . $node->kind . "; CREATE TABLE roles (name name); $create $read_ahead" . trigger_sql($note_role));
	$node->sql('ALTER DATABASE other SET default_transaction_isolation = serializable; ALTER DATABASE other SET default_transaction_read_only = on');

	unlike(accept_clock(2 * $hour), qr/could not/, 'a clock is accepted beside other databases');
	is($node->safe_psql('other', $is_back), 't', 'a consumer is set back in a database that is read-only by default');
	is($node->safe_psql('other', 'TABLE roles'), 'owner', 'a trigger on the positions in another database runs as its owner');
	return is($node->safe_psql('alike', q{SELECT count(*) FROM roles WHERE name <> 'owner'}), 0, 'a function that only has the name of ours runs as no other role than its owner');
}

in_each_edition(
	sub {
		($node) = @_;

		$node->sql('CREATE ROLE owner LOGIN; ALTER DATABASE postgres OWNER TO owner') if $node->name eq 'c';
		failing_trigger();
		other_databases() if $node->name eq 'c';
	},
	fake_clock => 1);

done_testing();
