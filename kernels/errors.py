"""The error that kernels raise for bad input."""


class InputError(ValueError):
    """A formula or setting that no kernel can run. The message names the cause and the fix."""

    # Kernels import nothing from the rest of esseen, which reads this flag to tell bad input from a broken replicate.
    esseen_bad_input = True
