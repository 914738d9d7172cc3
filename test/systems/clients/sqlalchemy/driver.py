"""Uses the recipe, and prints what happened as JSON."""

import json

import sqlalchemy
from alembic.autogenerate import compare_metadata, produce_migrations, render_python_code
from alembic.migration import MigrationContext
from orders import Base, Order, include_object, place_order
from sqlalchemy.orm import Session

engine = sqlalchemy.create_engine("postgresql+psycopg://")
report = {"version": sqlalchemy.__version__}

with engine.connect() as connection:
    script = produce_migrations(MigrationContext.configure(connection), Base.metadata)
    report["migration"] = render_python_code(script.upgrade_ops)

# A test suite does this again and again.
Base.metadata.create_all(engine)
Base.metadata.drop_all(engine)
Base.metadata.create_all(engine)


def changes() -> list[str]:
    with engine.connect() as connection:
        options = {"compare_server_default": True, "include_object": include_object}
        context = MigrationContext.configure(connection, opts=options)
        return [str(change) for change in compare_metadata(context, Base.metadata)]


report["changes"] = changes()
report["reply"] = place_order(engine, "Ada", ["lamp", "desk"])

with Session(engine) as session, session.begin():
    orders = [Order(customer=f"bulk {n}") for n in range(500)]
    session.add_all(orders)
    session.flush()
    report["bulk"] = [f"{order.id}|{order.customer}" for order in orders]

with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
    connection.exec_driver_sql("CREATE SCHEMA partitions")
    connection.exec_driver_sql("CALL idgen_partition_table('orders', '1 day', partition_schema => 'partitions')")
report["partitioned"] = changes() + changes()

print(json.dumps(report))
