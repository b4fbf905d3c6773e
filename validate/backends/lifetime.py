"""Leaves no process behind, even after kill -9."""

import contextlib
import ctypes
import os
import signal
import subprocess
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


def end_program(process: subprocess.Popen[bytes]) -> None:
    """End a child that leads a session, and all that it started.

    The family includes those that left its group, and the group those that lost their parent.
    """
    family = family_of(process.pid) if process.poll() is None else []
    if sys.platform == "win32":
        send_to_all(family, signal.SIGTERM)
    else:
        send_to_all(family, signal.SIGKILL)
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def send_to_all(processes: list[psutil.Process], number: int) -> None:
    for process in processes:
        with contextlib.suppress(psutil.Error, ValueError):
            process.send_signal(number)
