"""A batched subject that runs a program and reads the numbers that it prints."""

import os
import re
import reprlib
import shutil
import subprocess
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import IO, Self

import numpy as np

from esseen.arguments import Floats
from esseen.backends import reads
from esseen.backends.lifetime import end_program
from esseen.errors import UsageError
from esseen.studies.parameters import Assembled, Parameters
from esseen.studies.values.flattening import LARGEST_INTEGER, TOO_LARGE

_MOST_BYTES = 2**27
_POLL_SECONDS = 0.05
# Only a child that has left the program's group can keep the pipe open for this long.
_SECONDS_TO_DRAIN = 1.0
_LINE = "Print one replicate a line, as numbers apart by spaces, and all else to stderr"


@dataclass(frozen=True)
class Program(Assembled):
    arguments: tuple[str, ...]
    timeout: float
    parameters: Parameters = field(default_factory=dict)

    @classmethod
    def of(cls, arguments: Sequence[str | os.PathLike[str]], timeout: float, sized: bool) -> "Program":
        if not isinstance(arguments, list | tuple) or not arguments:
            raise UsageError(
                "Give the command as a list, such as ['./draw', '{seed}', '{count}']. No shell is involved."
            )
        program, *rest = map(str, arguments)
        needed = ["{seed}", "{count}", *["{size}"] * sized]
        missing = [mark for mark in needed if not any(mark in argument for argument in rest)]
        if missing:
            raise UsageError(f"The command's arguments lack {' and '.join(missing)}, which each run must be given.")
        if not sized and any("{size}" in argument for argument in rest):
            raise UsageError("The command's arguments hold {size}. Give the study sizes=.")
        found = shutil.which(program)
        if not found:
            raise UsageError(
                f"There is no executable {program}. Build it first, and give its path or put it on the PATH."
            )
        return cls((os.path.abspath(found), *rest), timeout)

    def takes(self, names: Sequence[str]) -> list[str]:
        return [name for name in names if any(f"{{{name}}}" in argument for argument in self.arguments[1:])]

    def at(self, parameters: Parameters) -> Self:
        return replace(self, parameters={**self.parameters, **parameters})

    def __call__(self, rng: np.random.Generator, count: int, sizes: Sequence[float] | None = None) -> Floats:
        if sizes is None:
            return self._run(rng, count, 0)
        results = [self._run(rng, count, size) for size in sizes]
        if len({each.shape for each in results}) > 1:
            raise UsageError(f"{self._name} must print as many numbers a line at every size.")
        return np.stack(results, axis=1)

    @property
    def _name(self) -> str:
        return os.path.basename(self.arguments[0])

    def _run(self, rng: np.random.Generator, count: int, size: float) -> Floats:
        # Every language can read 31 bits, and some take a seed of 0 to mean the clock.
        marks = {**self.parameters, "seed": rng.integers(1, 2**31), "count": count, "size": f"{size:.15g}"}
        program, *rest = self.arguments
        # In one pass, so that a value which looks like a mark stays as it is.
        command = [
            program,
            *(re.sub(r"\{(\w+)\}", lambda mark: str(marks.get(mark[1], mark[0])), each) for each in rest),
        ]
        return self._numbers(self._output(command, count).decode("utf-8-sig", errors="replace"), count)

    def _output(self, command: list[str], count: int) -> bytes:
        """A run is over once the program has ended and its lines have come. Whatever it leaves running is ended."""
        reads.note(reads.files_named_by(command))
        deadline = time.monotonic() + self.timeout
        try:
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, start_new_session=True
            )
        except OSError as error:
            raise UsageError(f"Cannot run {self._name}: {error.strerror}. A script needs a #! line.") from None
        output = bytearray()
        has_lines = threading.Event()
        # In a thread, because a child of the program can hold the pipe open after the program has ended.
        reader = threading.Thread(target=_read, args=(process.stdout, count, output, has_lines), daemon=True)
        try:
            reader.start()
            is_in_time = _wait_for(process, has_lines, deadline)
        finally:
            end_program(process)
        reader.join(_SECONDS_TO_DRAIN)
        if len(output) >= _MOST_BYTES:
            raise UsageError(
                f"{self._name} printed over 128 MB in one run. Make it stop at its count, or lower block=."
            )
        if not is_in_time:
            raise subprocess.TimeoutExpired(self._name, self.timeout)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, self._name)
        return bytes(output)

    def _numbers(self, text: str, count: int) -> Floats:
        lines = [line for line in text.splitlines() if line.strip()]
        try:
            values = np.loadtxt(lines, comments=None, ndmin=2) if lines else np.empty((0, 1))
        except ValueError:
            raise UsageError(f"{self._name} printed {_unreadable(lines)}. {_LINE}.") from None
        if len(values) != count:
            raise UsageError(f"{self._name} printed {len(values):,} lines, but its count was {count:,}. {_LINE}.")
        whole = re.findall(r"(?<![.\d])\d{16,}(?![.\deE])", text) if (np.abs(values) >= LARGEST_INTEGER).any() else []
        if any(int(digits) != float(digits) for digits in whole if len(digits) < 40):
            raise UsageError(TOO_LARGE)
        return values[:, 0] if values.shape[1] == 1 else values


def _read(pipe: IO[bytes], count: int, output: bytearray, has_lines: threading.Event) -> None:
    """Add what comes to `output`. `has_lines` is set after `count` lines that are not blank, or at the end."""
    with pipe:
        while count and (line := pipe.readline(_MOST_BYTES - len(output))):
            output += line
            if line.strip():
                count -= 1
        has_lines.set()
        output += pipe.read(_MOST_BYTES - len(output))


def _wait_for(process: subprocess.Popen[bytes], has_lines: threading.Event, deadline: float) -> bool:
    """Whether it ends by the deadline: with its lines, or with an error."""
    while not has_lines.wait(_POLL_SECONDS) and not process.poll():
        if time.monotonic() > deadline:
            return False
    try:
        process.wait(max(deadline - time.monotonic(), 0))
    except subprocess.TimeoutExpired:
        return False
    return True


def _unreadable(lines: list[str]) -> str:
    for index, line in enumerate(lines, 1):
        try:
            np.loadtxt([line], comments=None)
        except ValueError:
            return f"text in line {index}, {reprlib.repr(line)}"
    return "more numbers in some lines than in others"
