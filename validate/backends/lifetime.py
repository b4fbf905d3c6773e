"""Leaves no process behind, even after kill -9."""

import contextlib
import ctypes
import signal
import sys

import psutil

_PR_SET_PDEATHSIG = 1
# Looked up now, because the loader is not safe to use between fork and exec.
_prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None


def end_with_parent() -> None:
    if _prctl:
        _prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))


def family_of(pid: int) -> list[psutil.Process]:
    """A child of ours that has not been waited for, and all its descendants."""
    try:
        process = psutil.Process(pid)
        return [process, *process.children(recursive=True)]
    except psutil.Error:
        return []


def send_to_all(processes: list[psutil.Process], number: int) -> None:
    for process in processes:
        with contextlib.suppress(psutil.Error, ValueError):
            process.send_signal(number)
