"""`at_home.py KIND`: makes calls that lean on the script, on one kind of executor, and prints what came."""

import concurrent.futures as cf
import contextlib
import dataclasses
import enum
import functools
import io
import json
import logging
import multiprocessing
import os
import pickle
import sys
import threading
import typing
import warnings

from anybatch import Client
from anybatch_futures import Executor

logging.basicConfig(level=logging.INFO, format="%(levelname)s %(name)s: %(message)s")
sys.setrecursionlimit(4321)
warnings.filterwarnings("error", "too hot")

Metres = typing.NewType("Metres", int)
MODEL = None
LOCK = threading.Lock()


class Colour(enum.Enum):
    RED = 1


class Pair(typing.NamedTuple):
    left: int
    right: int


@dataclasses.dataclass
class Point:
    x: Metres
    made: typing.ClassVar[int] = 0

    class Inner:
        pass

    @functools.cached_property
    def double(self):
        return 2 * self.x

    def model(self):
        return MODEL


class Unmentioned:
    pass


class Diverged(Exception):
    pass


def load(name):
    global MODEL
    MODEL = name


def square(point):
    return Point(point.x**2)


def in_processes(function, points):
    found = {}
    for method in ("fork", "spawn", "forkserver"):
        with multiprocessing.get_context(method).Pool(1) as pool:
            found[method] = [point.x for point in pool.map(function, points)]
    return found


def in_a_pool():
    with cf.ProcessPoolExecutor(1) as pool:
        return [point.x for point in pool.map(square, [Point(2)])]


def round_trip(*values):
    Point.made += 1
    return pickle.loads(pickle.dumps(values))


def diverge():
    error = Diverged(3)
    error.add_note("a note")
    raise error from KeyError("the first cause")


def interrupt():
    raise KeyboardInterrupt


@functools.cache
def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


@functools.singledispatch
def measure(value):
    with LOCK:
        return fibonacci(value)


@measure.register
def _(value: Point):
    return measure(value.double)


def by_name(name):
    return globals()[name](6)


def surroundings():
    name = __name__.replace("__mp_main__", "__main__")
    return name, __file__, sys.argv, sys.getrecursionlimit(), sys.stdin.read()


def log():
    with contextlib.closing(io.StringIO()) as stream:
        before = logging.root.handlers[0].setStream(stream)
        logging.getLogger("fit").info("%d", 3)
        logging.root.handlers[0].setStream(before)
        return stream.getvalue()


def wander():
    os.chdir("/")
    sys.stderr = None
    return os.getcwd()


def observe(pool):
    values = Point(1), Colour.RED, Pair(1, 2), Point.Inner()
    method = Point.model
    futures = {
        "start methods": pool.submit(in_processes, square, [Point(1), Point(3)]),
        "a pool in a call": pool.submit(in_a_pool),
        "plain pickle": pool.submit(round_trip, *values),
        "a class that only a pickle names": pool.submit(pickle.loads, pickle.dumps(Unmentioned())),
        "functools and a lock": pool.submit(measure, Point(5)),
        "a function by its name": pool.submit(by_name, "fibonacci"),
        "surroundings": pool.submit(surroundings),
        "logging": pool.submit(log),
    }
    error, interruption = pool.submit(diverge).exception(), pool.submit(interrupt).exception()
    seen = {name: future.result() for name, future in futures.items()}
    returned = seen["plain pickle"]
    return seen | {
        "plain pickle": returned[:3] == values[:3],
        "own classes": [type(back) is type(sent) for back, sent in zip(returned, values, strict=True)],
        "the class is untouched": [Point.made, Point.model is method],
        "a class that only a pickle names": type(seen["a class that only a pickle names"]).__name__,
        "exception": [
            type(error) is Diverged and "Diverged",
            *error.args,
            error.__notes__,
            "the first cause" in str(error.__cause__),
            f'File "{__file__}"' in str(error.__cause__) and "raise error from" in str(error.__cause__),
        ],
        "KeyboardInterrupt": type(interruption) is KeyboardInterrupt,
        "initializer": list(pool.map(Point.model, [Point(1)] * 3, chunksize=2)),
        "warnings": repr(pool.submit(warnings.warn, "too hot").exception()),
        "chdir": pool.submit(wander).result(),
    }


if __name__ == "__main__":
    make = (
        cf.ProcessPoolExecutor if sys.argv[1] == "processes" else functools.partial(Executor, Client("local"))
    )
    with make(max_workers=2, initializer=load, initargs=["loaded"]) as executor:
        print(json.dumps(observe(executor)))
