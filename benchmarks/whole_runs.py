"""Whole commands, each in a fresh process, beside the released version 0.4.0 or beside a peer. Use `make bench`.

Name rows to run only those. `--released` takes a checkout of that version which is installed already.
"""

import argparse
import os
import resource
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
RELEASED = "2bb70c9"

TRIVIAL = """
from esseen import Study, checks


def test_mean():
    assert checks.bias(Study.batched(lambda rng, count: rng.normal(size=count), truth=0))
"""
WIDE = """
from scipy import stats
from esseen import Study, checks

def draw(rng, count):
    return rng.standard_normal((count, 1000))

def step(rng, x):
    return 0.3 * x + 0.91**0.5 * rng.standard_normal(x.shape)
"""
PRICE = "--payoff max-call --assets 5 --spot 100 --strike 100 --rate 0.05 --dividend 0.1 --volatility 0.2"
PRICE += " --maturity 3 --dates 9"


@dataclass(frozen=True)
class Row:
    """`command` starts with a program of the checkout's environment. A `warm_up` is run first, and not timed."""

    target: float
    command: Sequence[str]
    peer: Sequence[str] = ()
    rounds: int = 1
    warm_up: bool = False
    has_cold_cache: bool = False
    runs_in_checkout: bool = False


def _script(claim: str) -> list[str]:
    return ["python", "-c", f"{WIDE}\nassert {claim}"]


ROWS = {
    "trivial": Row(2, ["esseen", "run", "test_trivial.py"], ["python", "-c", "import pytest, scipy.stats, xarray"], 5),
    "distribution": Row(0.25, _script("checks.distribution(Study.batched(draw), stats.norm(), replicates=10_000)")),
    "invariance": Row(0.25, _script("checks.invariance(Study.chain(step, draw, batched=True), replicates=5000)")),
    "price": Row(0.5, ["esseen", "price", *PRICE.split()], rounds=2, has_cold_cache=True),
    "quick": Row(0.4, ["esseen", "run"], warm_up=True),
    "test": Row(0.6, ["pytest", "-q", "-n", "auto"], runs_in_checkout=True),
}


def cpu_seconds(checkout: Path, row: Row, command: Sequence[str]) -> float:
    """Of the command and all that it starts."""
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "test_trivial.py").write_text(TRIVIAL)
        cache = {"ESSEEN_CACHE_DIR": f"{scratch}/cache"} if row.has_cold_cache else {}
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        done = subprocess.run(
            [checkout / ".venv/bin" / command[0], *command[1:]],
            cwd=checkout if row.runs_in_checkout else scratch,
            env=os.environ | cache,
            capture_output=True,
            text=True,
        )
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
    if done.returncode:
        raise SystemExit(f"{command[:2]} failed in {checkout}:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def print_row(name: str, released: Path) -> None:
    row = ROWS[name]
    sides = [(ROOT, row.command), (ROOT, row.peer) if row.peer else (released, row.command)]
    rounds = [[cpu_seconds(each, row, command) for each, command in sides] for _ in range(row.warm_up + row.rounds)]
    ours, theirs = map(min, zip(*rounds[row.warm_up :], strict=True))
    verdict = "met" if ours / theirs <= row.target else "MISSED"
    print(f"{name:<14}{ours:>9.1f}{theirs:>9.1f}{ours / theirs:>7.2f}{row.target:>8.2f} {verdict}", flush=True)


def installed_release(folder: Path) -> Path:
    subprocess.run(["git", "clone", "--quiet", ROOT, folder], check=True)
    subprocess.run(["git", "-C", folder, "checkout", "--quiet", RELEASED], check=True)
    subprocess.run(["make", "--silent", "-C", folder, "install"], check=True)
    return folder


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(ROWS)}")
    parser.add_argument("--released", type=Path)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        release = given.released or installed_release(Path(temporary, "released"))
        print(f"{'CPU seconds':<14}{'esseen':>9}{'other':>9}{'ratio':>7}{'target':>8}")
        for each in given.rows or ROWS:
            print_row(each, release.resolve())
