"""What the quick profile takes of a test's cases and sizes."""

from collections.abc import Iterable
from typing import Any, TypeVar

import pytest

from esseen import profile

Value = TypeVar("Value")


def sampled(cases: Iterable[Any], *quick: Any) -> list[Any]:
    """The cases as parameters of a test. The quick profile takes those named, and the thorough one all."""
    every = list(cases)
    if unknown := [case for case in quick if case not in every]:
        raise ValueError(f"The quick profile names cases that the test lacks: {unknown}.")
    return [
        pytest.param(
            *(case if isinstance(case, tuple) else [case]), marks=[] if case in quick else [pytest.mark.esseen_thorough]
        )
        for case in every
    ]


def by_profile(*, quick: Value, thorough: Value) -> Value:
    return thorough if profile() == "thorough" else quick
