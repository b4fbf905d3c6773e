"""The error that esseen raises for bad input."""


class UsageError(ValueError):
    """A subject, setting or file that esseen cannot use. The message names the cause and the fix."""

    esseen_bad_input = True


def is_bad_input(error: BaseException) -> bool:
    """True also for the kernels' own error, which carries the same flag because neither package imports the other."""
    return getattr(error, "esseen_bad_input", False) is True
