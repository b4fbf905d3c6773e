"""The live display of `esseen run`. Where the output is no terminal, it prints a line for each test instead."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console, Group
from rich.live import Live
from rich.progress import BarColumn, MofNCompleteColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from esseen.reports import words
from esseen.results.gathering.events import Event
from esseen.results.gathering.runs import Run
from esseen.results.outputs.console import plain
from esseen.results.records import ClaimRecord


class Display:
    def __init__(self, console: Console, run: Run) -> None:
        self.console = console
        self.run = run
        columns = (SpinnerColumn(), BarColumn(), MofNCompleteColumn(), TextColumn("{task.description}"))
        self._bar = Progress(*columns, TimeElapsedColumn(), console=console)
        self._task = self._bar.add_task("collecting tests", total=None)
        self._drawing: dict[object, str] = {}

    @contextmanager
    def live(self) -> Iterator[None]:
        if not self.console.is_terminal:
            yield
            return
        with Live(console=self.console, get_renderable=self._render, transient=True):
            yield

    def show(self, event: Event) -> None:
        """Call it after the run has taken the event."""
        match event["event"]:
            case "look":
                self._drawing[event["worker"]] = f"  {event['text']}"
            case "notice":
                self.console.print(plain(event["text"], "yellow"), soft_wrap=True)
            case "claims" if not self.console.is_terminal:
                claims = [entry["claim"] for entry in event["claims"]]
                tally = _tally(claims)
                line = f"{claims[-1]['test']}: {tally} ({event['seconds']:.1f} s)"
                self.console.print(plain(line), soft_wrap=True)
            case "collected" | "finished":
                tally = _tally([entry["claim"] for entry in self.run.entries.values()])
                total = len(self.run.names["collected"])
                completed = len(self.run.names["finished"])
                description = f"tests; {tally}" if tally else "tests"
                self._bar.update(self._task, total=total, completed=completed, description=description)

    def announce(self, activity: str) -> None:
        self._drawing = {None: f"  {activity}"}

    def _render(self) -> Group:
        lines = [plain(line, "dim") for line in list(self._drawing.values())]
        for line in lines:
            line.no_wrap = True
            line.overflow = "ellipsis"
        return Group(self._bar, *lines)


def _tally(claims: list[ClaimRecord]) -> str:
    return ", ".join(words.tally(claims).values())
