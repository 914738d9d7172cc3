"""Times next() and uuid4() in turn; see bindings.pl."""

import os
import platform
import timeit
import uuid

import idgen

CALLS = 1000

with idgen.Generator(os.environ["WIDE_REGISTRY"], sequence_bits=16) as generator:
    generator.next()
    names = {"generator": generator, "uuid": uuid}
    timers = [timeit.Timer(call, globals=names) for call in ("generator.next()", "uuid.uuid4()")]
    print(platform.python_version())
    for _ in range(1001):
        print(*(timer.timeit(CALLS) * 1e9 / CALLS for timer in timers))
