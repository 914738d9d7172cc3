"""Creates the recipe's tables and places an order; see Recipe.pm."""
import json

import sqlalchemy

from orders import Base, place_order

engine = sqlalchemy.create_engine("postgresql+psycopg://")
Base.metadata.create_all(engine)
print(json.dumps({
    "version": f"SQLAlchemy {sqlalchemy.__version__}",
    "reply": place_order(engine, "Ada", ["lamp", "desk"]),
}))
