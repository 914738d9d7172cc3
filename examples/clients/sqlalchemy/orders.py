"""For SQLAlchemy 2.1 and later.

With Alembic, start the first migration with op.execute("CREATE EXTENSION IF NOT EXISTS idgen").
"""

import json

from sqlalchemy import DDL, BigInteger, Engine, ForeignKey, ForeignKeyConstraint, event, func
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column, relationship


class Base(DeclarativeBase):
    # Mapped[int] alone means integer.  monotonic and insert_sentinel say that the IDs rise, so that SQLAlchemy inserts
    # 1,000 objects in one statement and pairs them with their IDs by order.  Stop such inserts before you call
    # idgen_accept_clock(), which breaks that order once.  Leave both out for SQLAlchemy 2.0.
    id: Mapped[int] = mapped_column(
        BigInteger, primary_key=True, server_default=func.idgen_next(monotonic=True), insert_sentinel=True
    )


event.listen(Base.metadata, "before_create", DDL("CREATE EXTENSION IF NOT EXISTS idgen"))


def include_object(item: object, *_details: object) -> bool:
    """Pass this to Alembic's context.configure(), or it drops the copies of a foreign key that refer to partitions."""
    return not (isinstance(item, ForeignKeyConstraint) and item.referred_table.schema == "partitions")


class Order(Base):
    __tablename__ = "orders"
    customer: Mapped[str]
    lines: Mapped[list["Line"]] = relationship()


class Line(Base):
    __tablename__ = "lines"
    order_id: Mapped[int] = mapped_column(BigInteger, ForeignKey("orders.id"))
    item: Mapped[str]


def place_order(engine: Engine, customer: str, items: list[str]) -> str:
    with Session(engine) as session, session.begin():
        order = Order(customer=customer, lines=[Line(item=item) for item in items])
        session.add(order)
        session.flush()
        return json.dumps({"id": str(order.id), "lines": [str(line.id) for line in order.lines]})
