# Adopting a database that has Citus tables, and consuming its tables, with 53-bit IDs.
use strict;
use warnings FATAL => 'all';

use Idgen::Citus;
use Test::More;

my ($coordinator) = Idgen::Citus->create_cluster;

$coordinator->sql(<<'SQL');
CREATE EXTENSION idgen53;
CREATE TABLE tenants (id serial PRIMARY KEY);
CREATE TABLE orders (tenant bigint, id bigserial, PRIMARY KEY (tenant, id));
CREATE INDEX ON orders (id);
CREATE TABLE notes (id serial PRIMARY KEY);
SELECT create_reference_table('tenants');
SELECT create_distributed_table('orders', 'tenant');
INSERT INTO orders VALUES (1);
INSERT INTO notes DEFAULT VALUES;
SQL

like($coordinator->error_of('CALL idgen_widen_all()'),
	qr/55000: .*tenants cannot be replaced, because Citus manages it.*undistribute_table/s, 'a narrow reference table stops the widening');

$coordinator->sql("CALL idgen_${_}_all(skip => '{tenants}')") for qw(widen migrate);
is($coordinator->sql(q{INSERT INTO orders VALUES (1) RETURNING id BETWEEN idgen_span('1 day') AND 2 ^ 53}),
	't', 'an adopted distributed table takes short IDs');

like($coordinator->error_of(q{SELECT idgen_create_consumer('orders', 'mailer')}),
	qr/Citus distributes public[.]orders/, 'a distributed table cannot have a consumer');
$coordinator->sql(q{SELECT idgen_create_consumer('notes', 'mailer'); INSERT INTO notes DEFAULT VALUES});
is($coordinator->sql(q{SELECT count(*) FROM idgen_consume(NULL::notes, 'mailer')}), 2, "a consumer reads the coordinator's local table");

is($coordinator->sql(q{CALL idgen_revert('orders', 'id'); INSERT INTO orders VALUES (1) RETURNING id}),
	2, 'a reverted distributed table counts on from its last serial key');

done_testing();
