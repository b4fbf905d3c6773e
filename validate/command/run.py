"""`esseen run`: starts pytest, follows its events, and publishes the run."""

import contextlib
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from rich.console import Console

from esseen.backends.lifetime import end_with_parent, family_of, send_to_all
from esseen.command.invocations import Invocation, invocations
from esseen.command.options import EXIT_STATUS, INTERRUPTED
from esseen.command.progress import Display
from esseen.errors import FullDisk, UsageError, full_disk_explained
from esseen.options import RunOptions
from esseen.results.gathering.events import EventLog, trouble
from esseen.results.gathering.runs import Run
from esseen.results.outputs.console import plain, print_result
from esseen.results.outputs.folder import put_back, set_aside
from esseen.results.outputs.publishing import conclude_tests, prepare_tests, settle_tests
from esseen.results.resuming.checkpoint import Checkpoint

_PYTEST_OK = 0
_PYTEST_FAILED = 1
_PYTEST_BAD_USAGE = 4
_PYTEST_NO_TESTS = 5
_POLL_SECONDS = 0.1
_SECONDS_TO_STOP = 5
_OUTPUT_LINES = 30


def run(options: RunOptions) -> int:
    """Run the tests, print the result, and return the exit status."""
    planned = invocations(options)
    prepare_tests(options)
    gathered = Run(options, time.time())
    console = Console(highlight=False)
    display = Display(console, gathered)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    checkpoint = Checkpoint.of_new_run(options)
    gathered.resumed = checkpoint.resumed
    if options.resume and not checkpoint.resumed:
        console.print(plain(f"{options.out} holds no unfinished run, so this one starts afresh."), soft_wrap=True)
    with display.live(), contextlib.ExitStack() as stack:
        stack.callback(checkpoint.close, complete=False)
        has_earlier = set_aside(options.out)
        try:
            _gather(planned, checkpoint, gathered, display)
        except UsageError as error:
            if has_earlier and not (gathered.entries or isinstance(error, FullDisk)):
                put_back(options.out)
            raise
        display.announce("writing the report")
        result = settle_tests(gathered)
        report = conclude_tests(gathered, result, checkpoint)
        if has_earlier and not report:
            put_back(options.out)
    print_result(console, result, None if options.replay else report)
    return INTERRUPTED if gathered.interrupted else EXIT_STATUS[result.summary["status"]]


def _gather(planned: list[Invocation], checkpoint: Checkpoint, gathered: Run, display: Display) -> None:
    with full_disk_explained(gathered.options.out):
        checkpoint.hold()
    for invocation in planned:
        if not gathered.interrupted:
            follow(invocation, checkpoint, gathered, display)
    of_baseline = gathered.ledger.studies or gathered.ledger.absent() or gathered.options.accept
    if not (gathered.entries or of_baseline or gathered.problems or gathered.interrupted):
        checkpoint.close(complete=True)
        raise UsageError(why_no_claim(gathered))


def follow(invocation: Invocation, checkpoint: Checkpoint, gathered: Run, display: Display) -> None:
    with (
        full_disk_explained(Path(tempfile.gettempdir())),
        tempfile.TemporaryDirectory(prefix="esseen-") as scratch,
        tempfile.TemporaryFile() as output,
    ):
        log = EventLog(Path(scratch))

        def take_events() -> None:
            for event in log.read_new():
                gathered.add(event)
                display.show(event)

        arguments = [*invocation.arguments, f"--esseen-events={scratch}", f"--esseen-checkpoint={checkpoint.folder}"]
        if checkpoint.resumed:
            arguments.append("--esseen-resume")
        process = subprocess.Popen(
            arguments,
            env=invocation.environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            preexec_fn=end_with_parent if sys.platform == "linux" else None,
        )
        try:
            while process.poll() is None:
                take_events()
                time.sleep(_POLL_SECONDS)
        except KeyboardInterrupt:
            gathered.interrupted = True
        finally:
            _stop(process)
        take_events()
        output.seek(0)
        _account_for(process.returncode, output.read().decode(errors="replace").strip(), gathered)


def _stop(process: subprocess.Popen[bytes]) -> None:
    """Ctrl-C has reached pytest and all that it started; a signal to us alone has not. They get a moment to save."""
    if process.poll() is not None:
        return
    family = family_of(process.pid)
    with contextlib.suppress(subprocess.TimeoutExpired, KeyboardInterrupt):
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(1)
        send_to_all(family, signal.SIGINT)
        process.wait(_SECONDS_TO_STOP)
    send_to_all(family, signal.SIGKILL if sys.platform != "win32" else signal.SIGTERM)
    process.wait()


def _account_for(status: int, output: str, gathered: Run) -> None:
    """Make sure that a pytest that went wrong never looks like a clean run, even if no event says why."""
    if gathered.interrupted or status in (_PYTEST_OK, _PYTEST_NO_TESTS):
        return
    last_lines = "\n".join(output.splitlines()[-_OUTPUT_LINES:])
    if status == FullDisk.PYTEST_STATUS:
        raise FullDisk(
            f"The disk that holds {gathered.options.out} or the temporary files is full. "
            "Free some space, and continue with --resume."
        )
    if status == _PYTEST_BAD_USAGE:
        raise UsageError(f"pytest could not start: {last_lines.rpartition('ERROR: ')[2]}")
    explained = gathered.problems or not all(claim["as_expected"] for claim in gathered.claims)
    if status < 0 or (not gathered.problems and not (explained and status == _PYTEST_FAILED)):
        gathered.add(trouble("crash", "pytest", f"pytest itself ended with status {status}.", detail=last_lines))


def why_no_claim(gathered: Run) -> str:
    """The message for a run in which nothing broke and nothing was claimed."""
    if gathered.troubles:
        skipped = gathered.troubles[0]
        return f"No claim was made, and {skipped['test']} was skipped: {skipped['words']}"
    if gathered.names["collected"]:
        return "The tests made no claim. Call a check in them, such as checks.bias(study)."
    if gathered.options.keyword:
        return f"No test matches -k {gathered.options.keyword!r}."
    return "No test was found. pytest looks for functions named test_* in files named test_*.py."
