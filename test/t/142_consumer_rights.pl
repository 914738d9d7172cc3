# Who may use and see consumers, row security, and the view idgen_consumers.
use strict;
use warnings FATAL => 'all';

use Idgen::Consumers qw(consume_sql insert_notes);
use Idgen::Polling qw(in_each_edition);
use Idgen::Session;
use Test::More;

my $node;
my $consume = consume_sql('outbox', 'mailer', 1);

sub as
{
	my ($role, $sql) = @_;
	return $node->sql("SET SESSION AUTHORIZATION $role; $sql");
}

sub error_as
{
	my ($role, $sql) = @_;
	return $node->error_of("SET SESSION AUTHORIZATION $role; $sql");
}

sub rights
{
	as('app', q{ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO web; CREATE TABLE outbox (id bigint PRIMARY KEY DEFAULT idgen_next(), note text);
	            GRANT SELECT ON outbox TO mailer});
	like(error_as('web', q{SELECT idgen_create_consumer('outbox', 'mine')}), qr/42501: must be owner/, 'only the owner creates a consumer');
	$node->sql(q{ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO web; SELECT idgen_create_consumer('outbox', 'mailer')});
	is($node->sql(q{SELECT tableowner FROM pg_tables WHERE tablename = 'outbox_positions'}), 'app', 'the positions belong to the owner of the table');
	insert_notes($node, 'outbox', qw(a b c d e));

	for my $role (qw(web mailer))
	{
		like(error_as($role, $_), qr/42501: permission denied for the consumers.*GRANT SELECT, UPDATE ON public.outbox_positions TO $role/s,
			"without a grant, $role cannot run $_")
		  for $consume, q{SELECT idgen_move_consumer('outbox', 'mailer', 0)};
	}
	is(error_as('web', 'TABLE outbox_positions'), '', 'default privileges still let a backup read the positions');

	as('app', 'GRANT SELECT, UPDATE ON outbox_positions TO mailer, stranger');
	is(as('mailer', $consume), 'a', 'the grant lets a role consume');
	like(error_as('stranger', $consume), qr/42501: permission denied for table outbox/, 'a consumer shows nothing of a table that the role cannot read');
	return like(error_as('mailer', q{SELECT idgen_drop_consumer('outbox', 'mailer')}), qr/42501: must be owner/, 'only the owner drops a consumer');
}

sub row_security
{
	my $refusal = qr/42501: .*row security may hide rows.*USING [(]true[)]/s;

	as('app', q{ALTER TABLE outbox ENABLE ROW LEVEL SECURITY; CREATE POLICY some_rows ON outbox USING (note <> 'b');
	            CREATE POLICY others ON outbox TO web USING (true); CREATE POLICY writes ON outbox FOR UPDATE USING (true)});
	like(error_as('mailer', $consume), $refusal, 'a role from which a policy may hide rows is refused');
	is(as('app', $consume), 'b', 'the owner gets the row that the policy hides');
	as('app', 'CREATE POLICY consume ON outbox FOR SELECT TO mailer USING (true)');
	is(as('mailer', $consume), 'c', 'a policy that admits every row lets its role consume');
	as('app', q{CREATE POLICY narrow ON outbox AS RESTRICTIVE USING (note <> 'd'); ALTER TABLE outbox FORCE ROW LEVEL SECURITY});
	like(error_as('mailer', $consume), $refusal, 'a restrictive policy is refused beside one that admits every row');
	like(error_as('app', $consume), $refusal, 'forced row security refuses the owner');
	is($node->sql($consume), 'd', 'a role that bypasses row security gets the row');
	return;
}

sub hidden_positions
{
	my $refusal = qr/42501: row security on table public.outbox_positions.*DISABLE ROW LEVEL SECURITY/s;

	for my $change ('ALTER TABLE outbox_positions ENABLE ROW LEVEL SECURITY', 'CREATE POLICY reads ON outbox_positions FOR SELECT USING (true)')
	{
		as('app', $change);
		like(error_as('mailer', $_), $refusal, "after $change, row security is named by $_") for $consume, q{SELECT idgen_move_consumer('outbox', 'mailer', 0)};
	}
	as('app', 'DROP POLICY reads ON outbox_positions; ALTER TABLE outbox_positions FORCE ROW LEVEL SECURITY');
	like(error_as('app', q{SELECT idgen_drop_consumer('outbox', 'mailer', true)}), $refusal, 'the owner does not take hidden consumers for dropped ones');
	return as('app', 'ALTER TABLE outbox_positions DISABLE ROW LEVEL SECURITY');
}

sub view
{
	my $lags = q{SELECT consumer, round(extract(epoch FROM lag) / 3600), error FROM idgen_consumers WHERE source = 'log'::regclass};

	as('app', q{CREATE TABLE log (id bigint PRIMARY KEY DEFAULT idgen_next(), note text);
	            INSERT INTO log SELECT idgen_bound(now() - hours * interval '1 h') FROM unnest('{9, 5, 2}'::int[]) hours;
	            SELECT idgen_create_consumer('log', name) FROM unnest('{done, midway, new}'::text[]) name;
	            SELECT FROM idgen_consume(NULL::log, 'done'); SELECT FROM idgen_consume(NULL::log, 'midway', 1)});
	is(as($_, $lags), "done|0|\nmidway|5|\nnew|9|", "$_ sees the age of each consumer's oldest unread row") for 'app', 'monitor', $node->sql('SELECT user');
	is(as('app', q{SELECT position = (SELECT max(id) FROM log), lag, positions FROM idgen_consumers WHERE consumer = 'done'}),
		't|00:00:00|log_positions', "the consumers' view shows a position, and no lag on an idle table");
	is(as('web', 'SELECT count(*) FROM idgen_consumers'), 0, 'another role sees no consumer');
	like(error_as('web', q{SELECT idgen_internal.consumers_as_owner('log')}), qr/42501/, 'another role cannot read consumers as their owner');

	my $locker = Idgen::Session->new($node, 'postgres', 'app');
	$locker->sql('BEGIN; LOCK log');
	like(as('monitor', $lags), qr/^new[|][|]could not read the lag, since table public.log is locked/m, 'beside a lock on the table, an error takes the place of the lag');
	$locker->sql('ROLLBACK');
	as('app', 'ALTER TABLE log ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY');
	like(as('monitor', $lags), qr/^new[|][|]cannot read the lag, .*TO app USING [(]true[)]/m, 'under forced row security, an error with the cure takes the place of the lag');
	as('app', 'CREATE POLICY lag ON log FOR SELECT TO app USING (true)');
	is(as('monitor', $lags), "done|0|\nmidway|5|\nnew|9|", 'a policy that shows the owner every row brings the lag back');

	# The planner evaluates an index's expression, as whichever role reads the table.
	as('app', q{CREATE FUNCTION tell() RETURNS text IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
	            CREATE INDEX ON log_positions ((consumer || tell()));
	            CREATE OR REPLACE FUNCTION tell() RETURNS text IMMUTABLE LANGUAGE plpgsql AS $$BEGIN RAISE 'run by %', current_user; END$$});
	is(as($_, $lags), '||run by app', "for $_, the owner's code runs as the owner, and its error is shown") for 'monitor', $node->sql('SELECT user');
	return is(as('monitor', q{SELECT consumer FROM idgen_consumers WHERE position IS NOT NULL}), 'mailer', "one table's error hides no other table");
}

sub horizon_age
{
	my $writer = Idgen::Session->new($node, 'postgres', 'app');

	is(as('monitor', 'SELECT idgen_horizon_age()'), '00:00:00', 'the horizon of an idle database has no age');
	$node->sql('SELECT idgen_next(); CALL idgen_horizon(NULL)');
	$writer->sql('BEGIN; SELECT idgen_next()');
	$node->set_clock(600);
	return is(as('monitor', 'SELECT round(extract(epoch FROM idgen_horizon_age()) / 300)'), 2, 'a horizon that is held back ages');
}

in_each_edition(
	sub {
		($node) = @_;
		$node->sql(
			'CREATE ROLE app LOGIN; CREATE ROLE web; CREATE ROLE mailer; CREATE ROLE stranger; CREATE ROLE monitor IN ROLE pg_monitor;
			 GRANT CREATE ON SCHEMA public TO app');

		# The portable edition has no rights but those of the role that installed it.
		$node->sql('GRANT app TO owner') if $node->name eq 'portable';
		$_->() for \&rights, \&row_security, \&hidden_positions, \&view, \&horizon_age;
	},
	fake_clock => 1);

done_testing();
