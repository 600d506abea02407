"""Seeded damage to bytes, arrays and JSON. `make fuzz` sets the scale and a new seed."""

import os
from contextlib import contextmanager
from random import Random

import numpy as np

SCALE, SEED = float(os.environ.get("FUZZ_SCALE", 1)), os.environ.get("FUZZ_SEED", "0")

_INTEGERS = (0, 1, 2, -1, -2, 255, 2**15, 2**31 - 1, 2**31, 2**32 - 1, 2**58, 2**63 - 1, -(2**63))
_FLOATS = (0.0, -1.0, 1e-30, 0.5, 91.0, 1e6, 1e30, 1e300, np.inf, -np.inf, np.nan)
_DTYPES = ("?", "u1", "i2", "u4", "i8", "u8", "f2", "f4", "f8", ">f4", ">i8", "c8", "S3", "U3")
_VALUES = (None, True, "", "x", "../x", "\0", [], [[]], {}, 10**30, *_INTEGERS, *_FLOATS[:-3])


def fuzz(rounds, trial):
    """Returns the share of trials whose damage was refused, which `trial` tells."""
    refused, rounds = 0, round(rounds * SCALE)
    for number in range(rounds):
        try:
            refused += trial(Random(f"{SEED}/{number}"))
        except Exception as error:
            error.add_note(f"In round {number} of FUZZ_SEED={SEED} FUZZ_SCALE={SCALE:g}")
            raise
    return refused / rounds


@contextmanager
def replaced(file, content):
    whole = file.read_bytes()
    try:
        _write_anew(file, content)
        yield
    finally:
        _write_anew(file, whole)


def _write_anew(file, content):
    """Replaces the file, so that a memory mapping of the old one stays valid."""
    file.unlink()
    file.write_bytes(content)


def damaged_bytes(rng, content):
    data = bytearray(content)
    # Headers and directories lie at the ends.
    size, near = len(data), rng.randrange(min(len(data), 128))
    at = rng.choice([rng.randrange(size), near, size - 1 - near])
    run = rng.choice([1, 1, 4, 64])
    match rng.randrange(6):
        case 0:
            data[at] ^= 1 << rng.randrange(8)
        case 1:
            data[at] = rng.choice(b"0123456789-<>ifu(),'\"")
        case 2:
            data[at : at + run] = rng.choice([rng.randbytes(run), bytes(run)])
        case 3:
            data[at:at] = rng.choice([rng.randbytes(run), data[at : at + run]])
        case 4:
            del data[at : at + run]
        case _:
            del data[at:]
    return bytes(data)


def damaged_array(rng, array):
    if array.size and array.dtype.kind in "iuf" and rng.random() < 0.7:
        return with_wrong_value(rng, array)
    match rng.randrange(6):
        case 0:
            return array[: rng.randrange(len(array) + 1)].copy()
        case 1:
            return np.concatenate([array, array[-rng.randrange(3) :]])
        case 2:
            return array[::-1].copy()
        case 3:
            return rng.choice([array[None], array[..., None], array.ravel(), array.T.copy()])
        case 4:
            return np.zeros(rng.choice([(), array.shape]), array.dtype)
        case _:
            dtype = rng.choice(_DTYPES)
            with np.errstate(all="ignore"):
                return (
                    array.astype(dtype) if array.dtype.kind != "U" else np.ones(array.shape, dtype)
                )


def with_wrong_value(rng, array):
    """Copies the array, and sets one cell to an extreme, to another cell, or off by one."""
    array = array.copy()
    cells, at = array.reshape(-1), rng.randrange(array.size)
    extreme = rng.choice(_FLOATS if array.dtype.kind == "f" else _INTEGERS)
    value = rng.choice([extreme, rng.choice(cells), cells[at].item() + rng.choice([-1, 1])])
    with np.errstate(all="ignore"):
        cells[at] = np.array(value).astype(array.dtype)
    return array


def damaged_json(rng, value):
    """One value, at any depth, is replaced or left out."""
    if not (isinstance(value, dict | list) and value) or rng.random() < 0.1:
        return rng.choice(_VALUES)
    value = value.copy()
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if rng.random() < 0.1:
        del value[key]
    else:
        value[key] = damaged_json(rng, value[key])
    return value
