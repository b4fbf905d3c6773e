"""The start and the end of a run, for the command and for plain pytest alike."""

from pathlib import Path

from esseen.results import baseline_file as baseline
from esseen.results.baselines import Baselines
from esseen.results.checkpoint import Checkpoint
from esseen.results.console import cautions
from esseen.results.folder import publish, require_writable
from esseen.results.gathering import Run, Summary
from esseen.results.settings import Settings


def prepare(settings: Settings) -> None:
    """Find out before a long run what would spoil it."""
    require_writable(settings.out)
    if settings.pin:
        baseline.require_writable(settings.pin)
    Baselines.of(settings)
    if settings.scheduler:
        from esseen.backends.cluster import connect

        connect(settings.scheduler)


def publish_run(run: Run, checkpoint: Checkpoint) -> tuple[Summary, Path | None]:
    summary, settings = run.summary(), run.settings
    summary["cautions"] = cautions(summary)
    # With nothing to show, an earlier report is worth more than an empty one.
    has_news = (
        run.claims or run.interrupted or summary["status"] in ("fail", "inconclusive") or summary["baseline"]["figures"]
    )
    report = publish(summary, run.figures, settings.out) if has_news else None
    if summary["baseline"]["pinned"]:
        run.ledger.write()
    checkpoint.close(complete=not summary["partial"] and all(problem["kind"] != "crash" for problem in run.problems))
    return summary, report
