# After a fault at any step, the tables are whole and in use.  The same call resumes, and idgen_undo_migration leaves nothing.
use strict;
use warnings FATAL => 'all';

use Idgen::Adoption qw(new_database);
use Idgen::Partitions qw(in_each_edition);
use Idgen::Util qw(wait_for);
use Test::More;

my ($node, $standbys);
my $tables = q{
	CREATE TABLE orders (id serial PRIMARY KEY, note text); CREATE VIEW notes AS SELECT id, note FROM orders;
	CREATE TABLE lines (order_id int REFERENCES orders ON DELETE CASCADE);
	INSERT INTO orders SELECT generate_series(-300, -1); INSERT INTO lines SELECT id FROM orders};

# A step runs DDL or records its progress.  A session's second step stops there, for good or for lack of space.  The checks
# before the first step are rolled back, and do not count.  A crash loses what was compared, so one comes only while copying.
my $trap = q{
	CREATE FUNCTION trap() RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog AS $$
	BEGIN
		IF current_setting('test.fault', true) IS NULL THEN
			RETURN;
		ELSIF coalesce(current_setting('test.first', true), '') = '' THEN
			PERFORM set_config('test.first', pg_current_xact_id()::text, false);
		ELSIF current_setting('test.first') = pg_current_xact_id()::text THEN
			RETURN;
		ELSIF current_setting('test.fault') = 'full disk' THEN
			RAISE disk_full;
		ELSE
			RAISE WARNING 'trapped';
			PERFORM pg_sleep(3600);
		END IF;
	END $$;
	CREATE FUNCTION trap_ddl() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN PERFORM public.trap(); END';
	CREATE EVENT TRIGGER trap ON ddl_command_end EXECUTE FUNCTION trap_ddl();
	CREATE FUNCTION trap_progress() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM public.trap(); RETURN NULL; END';
	CREATE TRIGGER trap AFTER UPDATE ON idgen_internal.progress FOR EACH ROW
	WHEN (NEW.done_pages > OLD.done_pages AND (NEW.stage = 'copying' OR current_setting('test.fault', true) IN ('full disk', 'cancel')))
	EXECUTE FUNCTION trap_progress()};

# Returns the database as it is after the fault, or nothing if the call had ended before.
sub suffer
{
	my ($db, $call, $fault) = @_;
	my $process = $db->start("SET test.fault = '$fault'", $call, 'SELECT 6 * 7');

	wait_for('the trap', sub { $process->output =~ /trapped|ERROR|^42$/m });
	if ($process->output !~ /trapped/)
	{
		return if $process->finish == 0;
		return $process->output =~ /ERROR: +disk_full/ ? $db : die $process->output;
	}
	if ($fault eq 'cancel')
	{
		$process->finish('INT');
		return $db;
	}

	my $next = $fault eq 'failover' ? $node->copy('standby' . ++$standbys, has_streaming => 1) : $node;
	$next->{blank} = $node->{blank};
	$node->crash;
	$process->finish;
	$next->start;
	$next->promote if $fault eq 'failover';
	$node = $next;
	return $db->on($node);
}

sub at_every_step
{
	my ($setup, $call, $fault) = @_;
	my $db = new_database($node, $setup);

	$db->as_superuser($trap);
	my $before = $db->schema;
	my $undisturbed = $db->copy($call)->schema;
	my $table_oid = q{SELECT 'orders'::regclass::oid};
	my $first_oid = $db->sql($table_oid);
	my ($steps, @wrong) = (0);

	while (my $after = suffer($db, $call, $fault))
	{
		$db = $after;
		$steps++;
		my $counts = $db->sql(
			qq{DELETE FROM notes WHERE id = -$steps; INSERT INTO notes VALUES ($steps); INSERT INTO lines VALUES ($steps);
			   SELECT count(*), sum(id) FROM orders UNION SELECT count(*), sum(order_id) FROM lines});
		push @wrong, "rows at step $steps" if $counts ne '300|' . ($steps * ($steps + 1) - 300 * 301 / 2);
		next if $fault ne 'full disk';

		my $undone = $db->copy(q{CALL idgen_undo_migration('orders')});
		my $is_swapped = $undone->sql($table_oid) != $first_oid;
		push @wrong, "undo at step $steps"
		  if $undone->leftovers || $undone->rows('orders') ne $db->rows('orders') || !$is_swapped && "@{ $undone->schema }" ne "@$before";
	}
	cmp_ok($steps, '>=', 3, "$fault: $call was stopped $steps times");
	is("@wrong" . $db->leftovers, '', "$fault: the tables are whole after each stop of $call");
	return is_deeply($db->schema, $undisturbed, "$fault: $call ends as if undisturbed");
}

in_each_edition(
	sub {
		($node, my $edition) = @_;
		my $migrate = q{CALL idgen_migrate('orders', 'id', batch_rows => 100)};
		my $partition = q{CALL idgen_partition_table('orders', '1 day', '1 hour')};

		# The editions share this code, and a failover is slow.
		for my $fault ('full disk', 'cancel', $edition eq 'C' ? 'kill -9' : 'failover')
		{
			at_every_step($tables, $migrate, $fault);
			at_every_step("$tables;\n$migrate", $partition, $fault);
		}
		$node->stop('immediate');
	});
done_testing();
