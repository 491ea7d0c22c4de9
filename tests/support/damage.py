"""What failing disks and full ones do to a file."""

import random
from contextlib import contextmanager


def damages(contents, flips, cuts, within=None):
    rng = random.Random(len(contents))
    for bit in rng.sample(range(8 * (within or len(contents))), flips):
        damaged = bytearray(contents)
        damaged[bit // 8] ^= 1 << bit % 8
        yield damaged
    for size in [0, *rng.sample(range(1, len(contents)), cuts - 1)]:
        yield contents[:size]


@contextmanager
def rewritten(path, contents):
    sound = path.read_bytes()
    path.write_bytes(contents)
    try:
        yield
    finally:
        path.write_bytes(sound)
