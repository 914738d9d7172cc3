# After a crash or a promotion that loses the newest IDs, a slower clock still makes higher ones.
use strict;
use warnings FATAL => 'all';

use Idgen::Node;
use Idgen::Portable;
use Idgen::Registry;
use Test::More;

my $table = 'CREATE TABLE outbox (id bigint PRIMARY KEY DEFAULT idgen_next())';
my $insert = 'INSERT INTO outbox DEFAULT VALUES RETURNING id';

# A frozen clock, so that a slow test cannot use the difference up
sub time_before
{
	my ($node, $id, $interval) = @_;
	return $node->sql("SELECT idgen_timestamp($id)::timestamp - interval '$interval'");
}

# The standby receives nothing of the old primary's last 6 s, and its clock is 4 s slow.
sub promotion
{
	my ($name, $class, %options) = @_;
	my $old = $class->create("old_$name", fake_clock => 1, %options);

	$old->set_clock(-2);
	$old->sql("$table; $insert");
	my $new = $old->copy("new_$name");
	$new->set_standby_mode;
	$new->start;
	$new->wait_for_status(q{state = 'ready'}) if $options{registries};

	$old->set_clock(4);
	$old->sql($insert);
	my $position = $old->sql('SELECT max(id) FROM idgen_poll(NULL::outbox, 0)');
	$new->set_clock(time_before($old, $position, '4 s'));
	$old->crash;
	$new->promote;

	is($new->error_of("SELECT * FROM idgen_poll(NULL::outbox, $position)"), '', "$name: a promoted standby accepts a saved position");
	my $id = $new->sql($insert);
	cmp_ok($id, '>', $position, "$name: a promoted standby's first row sorts above the saved position");
	is($new->sql("SELECT id FROM idgen_poll(NULL::outbox, $position)"), $id, "$name: the reader gets a promoted standby's first row");

	$new->set_clock(60);
	$new->restart;
	is($new->sql('SELECT idgen_timestamp(idgen_next()) <= clock_timestamp()'), 't', "$name: a later restart takes no lead")
	  if !$options{registries};
	return $new->stop;
}

promotion('embedded', 'Idgen::Node');
promotion('shared', 'Idgen::Node', registries => [ Idgen::Registry->create('registry', q{'{0}'}) ]);
promotion('portable', 'Idgen::Portable');

# Nothing flushes the write-ahead log of the open transaction.
my $node = Idgen::Portable->create('crashing', fake_clock => 1, conf => "wal_writer_delay = 10s\nbgwriter_lru_maxpages = 0\nautovacuum = off");
my ($offset, $lost_marks) = (0, 0);

for (
	[ "a database's first IDs", '' ],
	[ 'later IDs', '' ],
	[ 'IDs before a change of the settings', 'SELECT idgen_portable.leave_fleet()' ])
{
	my ($name, $before_first_id) = @$_;
	my $session = $node->background_psql('postgres');
	my $last = $session->query_safe('CHECKPOINT; BEGIN; SELECT max(idgen_next()) FROM generate_series(1, 20000)');
	my $earlier = time_before($node, $last, '4.9 s');

	$node->crash;
	$session->{run}->kill_kill;
	$node->set_clock($earlier);
	$node->start;
	$lost_marks++ if $node->sql("SELECT last_value >> 22 < idgen_internal.ms_of($last) FROM idgen_internal.high_water_mark") eq 't';
	$node->as_owner($before_first_id) if $before_first_id;
	cmp_ok($node->next_id, '>', $last, "portable: after a crash and a step back within the lead, IDs resume above $name");
	$node->set_clock($offset += 60);
}
cmp_ok($lost_marks, '>', 0, 'a crash really lost the last high-water mark');

done_testing();
