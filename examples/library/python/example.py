import os

import idgen

with idgen.Generator(os.environ["REGISTRIES"]) as generator:
    order_id = generator.next()
    print(order_id, idgen.to_text(order_id), idgen.timestamp(order_id).isoformat())
