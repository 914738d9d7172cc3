"""Uses the recipe, and prints what happened as JSON."""

import json

import sqlalchemy
from alembic.autogenerate import compare_metadata, produce_migrations, render_python_code
from alembic.migration import MigrationContext
from orders import Base, Order, place_order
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

with engine.connect() as connection:
    context = MigrationContext.configure(connection, opts={"compare_server_default": True})
    report["changes"] = [str(change) for change in compare_metadata(context, Base.metadata)]

report["reply"] = place_order(engine, "Ada", ["lamp", "desk"])

with Session(engine) as session, session.begin():
    orders = [Order(customer=f"bulk {n}") for n in range(500)]
    session.add_all(orders)
    session.flush()
    report["bulk"] = [f"{order.id}|{order.customer}" for order in orders]

print(json.dumps(report))
