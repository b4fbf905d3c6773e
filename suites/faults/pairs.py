"""Puts one claim to a faulty subject and to its repaired twin."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from esseen import Finding

Floats = NDArray[np.float64]


def caught(claim: Callable[..., Finding], faulty: Any, repaired: Any, fault: str, expect: str = "fail") -> bool:
    """`claim(subject, **options)` must pass for the twin, and give the expected outcome for the fault."""
    twin = claim(repaired, title="The repaired twin passes")
    return bool(claim(faulty, expect=expect, title=f"With {fault}")) and bool(twin)
