"""Runs the scenario that its argument names; see Scenarios.pm."""

import atexit
import gc
import os
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import idgen

REGISTRIES = os.environ["REGISTRIES"]
UNREACHABLE = os.environ["UNREACHABLE"]
KINDS = {
    ValueError: "argument",
    idgen.NoLeaseError: "no_lease",
    idgen.ClockBehindError: "clock_behind",
    idgen.TimeRangeError: "time_range",
    idgen.ClosedError: "closed",
}


def attempt(function: Callable[..., object], *arguments: object, **keywords: object) -> str:
    try:
        return str(function(*arguments, **keywords))
    except (ValueError, idgen.Error) as error:
        return f"{KINDS[type(error)]}: {error}"


def draw_until_error(generator: idgen.Generator) -> None:
    while True:
        generator.next()


def forms() -> None:
    functions: dict[str, Callable[[str, bytes], object]] = {
        "to_text": lambda value, _: idgen.to_text(int(value)),
        "from_text": lambda value, _: idgen.from_text(value),
        "hide": lambda value, key: idgen.hide(int(value), key),
        "reveal": idgen.reveal,
    }
    for line in sys.stdin:
        name, value, key, _ = line.split("\t")
        print(attempt(functions[name], value, bytes.fromhex(key)))


def threads() -> None:
    with idgen.Generator(REGISTRIES) as generator, ThreadPoolExecutor(4) as pool:
        for ids in pool.map(lambda n: [generator.next() for _ in range(n)] + generator.next_batch(n), [5000] * 4):
            print(*ids)


def errors() -> None:
    print(attempt(idgen.Generator, " "))
    print(attempt(idgen.Generator, REGISTRIES + "\0"))
    print(attempt(idgen.Generator, REGISTRIES, sequence_bits=7))
    print(attempt(idgen.Generator, REGISTRIES, max_clock_wait_ms=-1))
    print(attempt(idgen.Generator, REGISTRIES, max_clock_lead_ms=-2))
    print(attempt(idgen.Generator, REGISTRIES, lease_wait_ms=-3))
    print(attempt(idgen.Generator(UNREACHABLE, lease_wait_ms=0).next))
    print(attempt(idgen.Generator(REGISTRIES, sequence_bits=10).next))
    with idgen.Generator(REGISTRIES) as generator:
        for count in (-1, 1_000_001, 0, 1_000_000):
            print(attempt(lambda n: len(generator.next_batch(n)), count))
    print(attempt(generator.next))
    generator.close()
    print(attempt(generator.next_batch, 1))


def close() -> None:
    drawing = idgen.Generator(REGISTRIES)
    waiting = idgen.Generator(UNREACHABLE, lease_wait_ms=3_600_000)
    with ThreadPoolExecutor(12) as pool:
        calls = [pool.submit(attempt, draw_until_error, generator) for generator in [drawing, waiting] * 4]
        drawing.next_batch(200_000)
        for generator in [drawing, waiting] * 2:
            pool.submit(generator.close)
    print(*(call.result() for call in calls), sep="\n")


def forget() -> None:
    print(idgen.Generator(REGISTRIES).next())
    while True:
        gc.collect()
        time.sleep(0.05)


def watch() -> None:
    generator = idgen.Generator(REGISTRIES)
    while True:
        print(attempt(generator.next))
        time.sleep(0.01)


def exit() -> None:
    # Registered before the generator exists, so it runs after anything that the generator registers.
    atexit.register(lambda: print(generator.next()))
    generator = idgen.Generator(REGISTRIES)
    threading.Thread(target=attempt, args=(draw_until_error, generator), daemon=True).start()


def terminate() -> None:
    """Makes IDs until a signal ends it, in a child too."""
    warnings.filterwarnings("ignore", "This process .* is multi-threaded")
    generator = idgen.Generator(REGISTRIES)
    generator.next()
    idle_child = os.fork()
    if idle_child == 0:
        time.sleep(600)
    os.kill(idle_child, signal.SIGTERM)
    os.write(sys.stdout.fileno(), b"child ended with %d\n" % os.wait()[1])

    os.fork()
    os.write(sys.stdout.fileno(), b"%d\n" % generator.next())
    draw_until_error(generator)


def handle_sigterm() -> None:
    signal.signal(signal.SIGTERM, lambda *_: print(generator.next()))
    generator = idgen.Generator(REGISTRIES)
    generator.next()
    signal.raise_signal(signal.SIGTERM)


def fork() -> None:
    """Forks twice over.  In each process, four threads then race to make its first ID."""
    warnings.filterwarnings("ignore", "This process .* is multi-threaded")
    generator = idgen.Generator(REGISTRIES)
    generator.next()
    for children in (3, 1):
        if all(os.fork() for _ in range(children)):
            if any(os.wait()[1] for _ in range(children)):
                sys.exit("a child failed")
            break

    start = threading.Barrier(4)

    def draw(count: int) -> list[int]:
        start.wait()
        return generator.next_batch(count)

    with ThreadPoolExecutor(4) as pool:
        for ids in pool.map(draw, [500] * 4):
            for id in ids:
                os.write(sys.stdout.fileno(), b"%d\n" % id)


globals()[sys.argv[1]]()
