"""The precision that a user states for the values of a study."""

import re

from esseen.arguments import number
from esseen.errors import UsageError

StatedPrecision = str | float | None
"""A dtype's name, the step of a grid, or a printf format. None leaves it to the dtype that the subject returns."""

FLOAT_DTYPES = ("bfloat16", "float16", "float32", "float64")
PRINTF_FORMAT = re.compile(r"%(?:\.(?P<places>\d\d?))?(?P<style>[efg])")


def read_precision(stated: StatedPrecision) -> StatedPrecision:
    if stated is None:
        return None
    if not isinstance(stated, str):
        return number("precision", stated, above=0)
    if stated not in FLOAT_DTYPES and not PRINTF_FORMAT.fullmatch(stated):
        raise UsageError(
            f"precision must be the name of a dtype ({', '.join(FLOAT_DTYPES)}), the step of a grid such as 1e-6, or "
            f"a printf format such as '%g', not {stated!r}."
        )
    return stated
