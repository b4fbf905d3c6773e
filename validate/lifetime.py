"""Ties a process to its parent, so that even kill -9 leaves none behind."""

import ctypes
import signal
import sys

_PR_SET_PDEATHSIG = 1
# Looked up now, because the loader is not safe to use between fork and exec.
_prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None


def end_with_parent() -> None:
    if _prctl:
        _prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))
