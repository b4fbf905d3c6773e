"""The options that `esseen run` has as --NAME, and pytest as --esseen-NAME."""

import argparse
import math
import random
from pathlib import Path
from typing import Any

from esseen.context import DEFAULT_SEED, PROFILES

DEFAULT_FOLDER = Path("esseen-report")

# Larger integers do not survive JSON readers that hold numbers as doubles.
_SEED_LIMIT = 2**53


def _seed(text: str) -> int:
    if text == "random":
        return random.SystemRandom().randrange(10**9)
    if not (text.isdecimal() and int(text) < _SEED_LIMIT):
        raise argparse.ArgumentTypeError(f"give a whole number from 0 to 2^53 - 1, or 'random', not {text!r}")
    return int(text)


def _seconds(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"give a positive number of seconds, not {text!r}")


OPTIONS: dict[str, dict[str, Any]] = {
    "out": {"type": Path, "metavar": "DIR", "help": f"folder for the report and evidence (default: {DEFAULT_FOLDER})"},
    "seed": {
        "type": _seed,
        "default": DEFAULT_SEED,
        "metavar": "N",
        "help": f"a whole number, or 'random' (default: {DEFAULT_SEED})",
    },
    "profile": {
        "choices": PROFILES,
        "default": PROFILES[0],
        "help": "thorough adds slow claims and tighter tolerances (default: quick)",
    },
    "time-limit": {
        "type": _seconds,
        "metavar": "SECONDS",
        "help": "end a check that is undecided after this long as inconclusive (default: none)",
    },
}
