"""The ways in which a committed file gets hurt."""

import random
import re


def damaged(data, count, seed=0):
    """Seeded variants of a JSON file, each with one wound."""
    rng = random.Random(seed)
    lines = data.splitlines(keepends=True)
    digits = [found.start() for found in re.finditer(rb"\d", data)]
    values = list(re.finditer(rb'(?<=: )("[^"]*"|[-\d.e]+|null|true|false)', data))
    for _ in range(count):
        at, line, digit, value = (
            rng.randrange(len(data)),
            rng.randrange(len(lines)),
            *map(rng.choice, (digits, values)),
        )
        other = rng.choice([b"null", b"[]", b"{}", b'"x"', b"-1", b"1e999", b"true"])
        yield rng.choice(
            [
                data[:at],
                data[:at] + bytes([data[at] ^ 1 << rng.randrange(8)]) + data[at + 1 :],
                data[:at] + b"\0" * 16 + data[at + 16 :],
                data[:digit] + b"%d" % ((int(data[digit : digit + 1]) + 1) % 10) + data[digit + 1 :],
                data[: value.start()] + other + data[value.end() :],
                b"".join(lines[:line] + lines[line + 1 :]),
                b"".join([*lines[:line], b"<<<<<<< HEAD\n", *lines[line:], b">>>>>>> other\n"]),
                rng.choice([b"", b"[]", b"{}", b'{"format": 1}', b"[" * 5000, rng.randbytes(64)]),
            ]
        )
