"""The precision that a user states for the values of a study."""

from esseen.arguments import number, one_of

StatedPrecision = str | float | None
"""A dtype's name, or the step of a decimal grid. None leaves it to the dtype that the subject returns."""

FLOAT_DTYPES = ("bfloat16", "float16", "float32", "float64")


def read_precision(stated: StatedPrecision) -> StatedPrecision:
    if stated is None:
        return None
    if isinstance(stated, str):
        return one_of("precision", stated, FLOAT_DTYPES)
    return number("precision", stated, above=0)
