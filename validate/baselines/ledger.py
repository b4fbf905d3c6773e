"""A whole run against its baseline: which studies it guards, which have vanished, and what pinning will change."""

import difflib
import shlex
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from esseen.baselines.file import read_baseline, write_baseline
from esseen.baselines.held import Baselines
from esseen.baselines.pins import Pin, SizeFigures, Standing
from esseen.errors import UsageError
from esseen.locks import locked
from esseen.options import RunOptions
from esseen.reports.words import renewed_pins

_NEW = "it is not in the baseline"


class Ledger:
    def __init__(self, settings: RunOptions, folder: Path) -> None:
        """Relative paths start from `folder`."""
        self.settings, self.baselines = settings, Baselines.of(settings, folder)
        self._path = settings.pin and folder / settings.pin
        self.studies: dict[str, Standing] = {}
        self.due: set[str] = set()

    def add(self, studies: Mapping[str, Mapping[str, Any]]) -> None:
        """Workers that share a study each report it, in any order."""
        for name, sent in studies.items():
            reported = [Standing.from_json(sent), *filter(None, [self.studies.get(name)])]
            self.studies[name] = min(reported, key=lambda each: (each.place.test_file, each.place.test))

    def missing(self) -> list[str]:
        """Pinned studies that this run did not make, under any name."""
        return sorted(self.baselines.pins.keys() - {standing.pinned_as for standing in self.studies.values()})

    def absent(self) -> list[str]:
        """The missing ones that the selection did not leave out."""
        return [name for name in self.missing() if name in self.due]

    def unmet_accepts(self) -> Iterator[str]:
        met = self.due | {standing.pinned_as for standing in self.studies.values()}
        for given, names in self.baselines.accepted.items():
            if not names & met:
                yield f"Cannot accept {given!r}: this run left its test out. Select it, or its folder if it is gone."

    def account(self, partial: bool) -> dict[str, Any]:
        """The key `baseline` of a summary, but for whether the file was written."""
        pins, studies, accepts = self.baselines.pins, dict(sorted(self.studies.items())), self.baselines.accepts
        absent = [] if partial else self.absent()
        dropped = [name for name in absent if accepts(name)]
        latest = {name: each.fresh or pins.get(each.pinned_as) or Pin(name) for name, each in studies.items()}
        fresh = [name for name, each in studies.items() if each.fresh]
        new = {} if self.settings.pin else {name: _NEW for name, each in studies.items() if not each.pinned_as}
        heirs = {} if partial else dict(self._heirs())
        unshown = [name for name in dropped if name not in heirs.values()]
        doubts = {
            name: f"its pin may be that of {heir}, which is new in its file: it no longer gives the stored replicates"
            for heir, old in heirs.items()
            for name, each in studies.items()
            if each.pinned_as == old and not accepts(old) and all(seen.verdict == "pass" for seen in each.readings)
        }
        return {
            "uncompared": new | doubts | {name: each.obstacle for name, each in studies.items() if each.obstacle},
            "unpinned": {name: pin.unpinned for name, pin in latest.items() if pin.unpinned and not pin.excused},
            "excused": {name: pin.unpinned for name, pin in latest.items() if pin.excused},
            "promises": {name: each.promise for name, each in studies.items() if each.promise},
            "lacks": {name: list(each.lacks) for name, each in studies.items() if each.lacks},
            "renamed": {name: each.pinned_as for name, each in studies.items() if each.pinned_as not in ("", name)},
            "missing": [] if partial else self.missing(),
            "vanished": [name for name in absent if pins[name].sizes and not accepts(name)],
            "kept": len(self.baselines.written.keys() & set(self.missing()) - set(absent)),
            "added": [name for name in fresh if latest[name].sizes and not accepts(studies[name].pinned_as)],
            "accepted": [name for name in fresh if accepts(studies[name].pinned_as)],
            "dropped": dropped,
            "figures": [
                *(row for name, each in studies.items() for row in self._rows_of(name, each)),
                *(row for heir, old in heirs.items() for row in self._rows_of_heir(heir, old)),
                *(row for name in unshown for row in _rows(name, pins[name].readings, (), "dropped")),
            ],
        }

    def _heirs(self) -> Iterator[tuple[str, str]]:
        """Each new study that may be a pinned one under another name, with the nearest such name."""
        pins, absent = self.baselines.pins, self.absent()
        files = {each.place.file for each in self.studies.values()}
        for name, each in sorted(self.studies.items()):
            if each.pinned_as or not (each.fresh and each.fresh.sizes):
                continue
            # A pin whose file makes no study now may have moved to any file.
            others = files - {each.place.file}
            lost = [old for old in absent if not ((place := pins[old].place) and place.file in others)]
            lost += [one.pinned_as for one in self.studies.values() if self._may_have_displaced(one, each)]
            yield from ((name, old) for old in difflib.get_close_matches(name, lost, n=1, cutoff=0))

    def _may_have_displaced(self, pinned: Standing, new: Standing) -> bool:
        """Studies are numbered within their test, so one that is put in above another takes its name, and its pin."""
        if not (pinned.strayed and new.fresh and pinned.place.file == new.place.file):
            return False
        old, now = self.baselines.pins[pinned.pinned_as].sizes[-1], new.fresh.sizes[-1]
        alike = (old.dimension, old.estimator) == (now.dimension, now.estimator) and old.truth in (None, now.truth)
        return pinned.place.test == new.place.test or (alike and bool(old.stored))

    def _rows_of_heir(self, heir: str, old: str) -> Iterable[dict[str, Any]]:
        outcome = "accepted" if self.baselines.accepts(old) else "inconclusive"
        fresh = self.studies[heir].fresh or Pin(heir)
        return _rows(f"{heir} (new), beside {old}", self.baselines.pins[old].readings, fresh.readings, outcome)

    def is_unsettled(self, account: Mapping[str, Any]) -> bool:
        """Whether a study is not guarded as the file says, and needs a decision."""
        offered = not self.settings.pin and any(standing.renamed for standing in self.studies.values())
        return bool(account["uncompared"] or account["vanished"] or offered)

    def _rows_of(self, name: str, standing: Standing) -> Iterable[dict[str, Any]]:
        old = self.baselines.pins.get(standing.pinned_as)
        if old and standing.fresh and self.baselines.accepts(standing.pinned_as):
            return _rows(name, old.readings, standing.fresh.readings, "accepted")
        seen = {reading.size for reading in standing.readings}
        return _rows(name, [each for each in old.readings if each.size in seen], standing.readings, "") if old else []

    def write(self) -> None:
        """After a run that passed. Only new and accepted studies get new numbers."""
        path, pins, before = self._path, self.baselines.pins, self.baselines.written
        changes: dict[str, Pin | None] = dict.fromkeys(
            name for name in self.absent() if self.baselines.accepts(name) or not pins[name].sizes
        )
        changes |= dict.fromkeys(each.pinned_as for each in self.studies.values() if each.pinned_as)
        for name, each in self.studies.items():
            changes[name] = each.fresh or replace(pins[each.pinned_as], place=each.place)
        changes = {name: pin for name, pin in changes.items() if pin != before.get(name)}
        if not (path and changes):
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        with locked(path.parent):
            now = read_baseline(path) if path.exists() else {}
            if overtaken := [name for name in changes if now.get(name) not in (before.get(name), changes[name])]:
                raise UsageError(
                    f"The pin of {overtaken[0]!r} in {path} changed during this run, and stays. Run again."
                )
            write_baseline(path, {name: pin for name, pin in (now | changes).items() if pin})


def _rows(study: str, old: Iterable[SizeFigures], new: Iterable[SizeFigures], outcome: str) -> Iterator[dict[str, Any]]:
    """Old beside new, for each size and figure that either has."""
    before, after = ({reading.size: reading for reading in side} for side in (old, new))
    for size in before | after:
        was, now = (_numbers(side.get(size)) for side in (before, after))
        row = {"study": study, "size": size, "outcome": outcome or after[size].verdict}
        yield from (row | {"figure": name, "old": was.get(name), "new": now.get(name)} for name in was | now)


def _numbers(reading: SizeFigures | None) -> dict[str, float]:
    return {**reading.figures, "replicates": reading.replicates} if reading else {}


def cautions(account: Mapping[str, Any]) -> Iterator[str]:
    """From the key `baseline` of a summary."""

    def accept(name: str) -> str:
        pinned_as = account["renamed"].get(name, name)
        return f"--accept{'=' if pinned_as.startswith('-') else ' '}{shlex.quote(pinned_as)}"

    for name, why in account["uncompared"].items():
        advice = "--pin adds it" if why == _NEW else f"If that is meant, renew its pin with {accept(name)}"
        yield f"{name} was not compared, because {why}. {advice}."
    for name in dict.fromkeys(row["study"] for row in account["figures"] if row["outcome"] == "fail"):
        yield f"{name} fails against its baseline. If the change is meant, renew its pin with {accept(name)}."
    for name in account["vanished"]:
        yield (
            f"{name} is pinned, but was not made: its test was skipped, ended early, or is renamed or gone. "
            f"Restore it, or drop its pin with {accept(name)}. --pin first shows it beside the new studies of its file."
        )
    for name, old in account["renamed"].items():
        moved = "The pin now has the new name" if account["pinned"] else "--pin moves that pin to the new name"
        yield f"{name} was pinned as {old}. {moved}; name={old!r} would keep its random numbers too."
    if changed := renewed_pins(account):
        yield f"These pins were renewed or dropped with --accept, and not compared: {', '.join(changed)}."
    for name, why in account["unpinned"].items():
        yield f"{name} could not be pinned, because {why}. {accept(name)} tries again, and goes without if that fails."
    for name, why in account["excused"].items():
        yield f"{name} could not be pinned, as was accepted, because {why}."
    for name, promise in account["promises"].items() if account["pinned"] else ():
        yield f"The pin of {name} has {promise}."
    for name, lacks in account["lacks"].items():
        yield f"The pin of {name} does not guard {', '.join(lacks)}. To guard all, renew it with {accept(name)}."
    left_out = set(account["missing"]) - {*account["vanished"], *account["dropped"]}
    if account["pinned"] and account["kept"]:
        yield f"Studies that did not run keep their pins: {account['kept']}."
    elif left_out and not account["pinned"]:
        yield f"Studies in the baseline that this run left out: {len(left_out)}."
    if account["pinned"] is False:
        yield "The baseline was not written, because the run did not pass or made no study."
