"""A whole run against its baseline: which studies it guards, which have vanished, and what pinning will change."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from esseen.baselines.accepting import option
from esseen.baselines.file import read_baseline, write_baseline
from esseen.baselines.held import Baselines
from esseen.baselines.pins import Pin, PinStatus, SizeFigures
from esseen.baselines.successors import likely_successors
from esseen.errors import UsageError
from esseen.locks import locked
from esseen.options import RunOptions
from esseen.reports.words import renewed_pins

_NEW = "it is not in the baseline"


class Ledger:
    """Gathers what the workers of a run report of its studies.

    Attributes:
        studies: Those that the run made, by name.
        due: The names of the pinned studies that it should make.
    """

    def __init__(self, settings: RunOptions, folder: Path) -> None:
        """Relative paths start from `folder`."""
        self.baselines = Baselines.of(settings, folder)
        self.studies: dict[str, PinStatus] = {}
        self.due: set[str] = set()
        self._path = settings.pin and folder / settings.pin
        self._renews = self.baselines.accepted.renews

    def add(self, studies: Mapping[str, Mapping[str, Any]]) -> None:
        """Workers that share a study each report it, in any order. The report of the first test by name counts."""
        for name, sent in studies.items():
            status = PinStatus.from_json(sent)
            reported = [status, self.studies.get(name, status)]
            self.studies[name] = min(reported, key=lambda each: (each.place.test_file, each.place.test))

    def missing(self) -> list[str]:
        """The names of the pins that no study of this run took."""
        return sorted(self.baselines.pins.keys() - {status.pinned_as for status in self.studies.values()})

    def absent(self) -> list[str]:
        """The missing pins whose tests the selection did not leave out."""
        return [name for name in self.missing() if name in self.due]

    def unmet_accepts(self) -> Iterator[str]:
        """A message for each --accept that this run could not follow."""
        accepted = self.baselines.accepted
        met = self.due | self.studies.keys() | {status.pinned_as for status in self.studies.values()}
        for given, names in accepted.renewals.items():
            if not names & met:
                yield f"Cannot accept {given!r}: this run left its test out. Select it, or its folder if it is gone."
        for given, new_names in accepted.renames.items():
            unmade = {old: new for old, new in new_names.items() if new not in self.studies}
            # A pattern may match studies that did not run, unless another study would take the place of their pin.
            if len(unmade) < len(new_names):
                unmade = {old: new for old, new in unmade.items() if old in self.studies}
            if unmade:
                name = min(unmade.values())
                yield f"Cannot accept {given!r}: this run made no study named {name!r}. Select its test."

    def account(self, partial: bool) -> dict[str, Any]:
        """The key `baseline` of a summary, but for whether the file was written."""
        pins = self.baselines.pins
        studies = dict(sorted(self.studies.items()))
        missing = [] if partial else self.missing()
        absent = [] if partial else self.absent()
        dropped = [name for name in absent if self._renews(name)]
        vanished = [name for name in absent if pins[name].sizes and not self._renews(name)]
        latest = {name: each.fresh or pins.get(each.pinned_as) or Pin(name) for name, each in studies.items()}
        fresh = [name for name, each in studies.items() if each.fresh]
        successors = {} if partial else likely_successors(pins, studies, vanished)
        successors = {old: new for old, new in successors.items() if not self._renews(old)}
        figures = [row for name, each in studies.items() for row in self._rows_of(name, each)]
        figures += [row for name in dropped for row in _rows(name, pins[name].figures, (), "dropped")]
        return {
            "uncompared": dict(self._uncompared(successors)),
            "unpinned": {name: pin.unpinned for name, pin in latest.items() if pin.unpinned and not pin.excused},
            "excused": {name: pin.unpinned for name, pin in latest.items() if pin.excused},
            "promises": {name: each.promise for name, each in studies.items() if each.promise},
            "lacks": {name: list(each.lacks) for name, each in studies.items() if each.lacks},
            "renamed": {name: each.pinned_as for name, each in studies.items() if each.pinned_as not in ("", name)},
            "missing": missing,
            "vanished": vanished,
            "successors": successors,
            "kept": len((self.baselines.written.keys() & self.missing()) - set(absent)),
            "added": [name for name in fresh if latest[name].sizes and not self._renews(studies[name].pinned_as)],
            "accepted": [name for name in fresh if self._renews(studies[name].pinned_as)],
            "dropped": dropped,
            "figures": figures,
        }

    def _uncompared(self, successors: Mapping[str, str]) -> Iterator[tuple[str, str]]:
        """Each study that was not compared with a pin that is surely its own, and why."""
        for name, status in sorted(self.studies.items()):
            if status.obstacle:
                yield name, status.obstacle
            elif not status.pinned_as and not self._path:
                yield name, _NEW
            elif status.pinned_as in successors and all(seen.verdict == "pass" for seen in status.seen):
                doubt = f"its pin may be that of {successors[status.pinned_as]}, which is new in its file"
                yield name, f"{doubt}: it no longer gives the stored replicates"

    def is_unsettled(self, account: Mapping[str, Any]) -> bool:
        """Whether a study is not guarded as the file says, and needs a decision."""
        return bool(account["uncompared"] or account["vanished"])

    def _rows_of(self, name: str, status: PinStatus) -> Iterable[dict[str, Any]]:
        old = self.baselines.pins.get(status.pinned_as)
        if old is None:
            return []
        if status.fresh and self._renews(status.pinned_as):
            return _rows(name, old.figures, status.fresh.figures, "accepted")
        compared = {seen.size for seen in status.seen}
        return _rows(name, [each for each in old.figures if each.size in compared], status.seen, "")

    def write(self) -> None:
        """Write the baseline after a run that passed. Only new and accepted studies get new numbers."""
        path = self._path
        before = self.baselines.written
        changes = {name: pin for name, pin in self._pins_after_run().items() if pin != before.get(name)}
        if not (path and changes):
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        with locked(path.parent):
            now = read_baseline(path) if path.exists() else {}
            for name, pin in changes.items():
                if now.get(name) not in (before.get(name), pin):
                    raise UsageError(f"The pin of {name!r} in {path} changed during this run, and stays. Run again.")
            write_baseline(path, {name: pin for name, pin in (now | changes).items() if pin})

    def _pins_after_run(self) -> dict[str, Pin | None]:
        """The pin for each name that this run has a say on, or None if the name is to have none."""
        pins = self.baselines.pins
        dropped = [name for name in self.absent() if self._renews(name) or not pins[name].sizes]
        taken = [status.pinned_as for status in self.studies.values() if status.pinned_as]
        after: dict[str, Pin | None] = dict.fromkeys([*dropped, *taken])
        for name, status in self.studies.items():
            after[name] = status.fresh or replace(pins[status.pinned_as], place=status.place)
        return after


def _rows(study: str, old: Iterable[SizeFigures], new: Iterable[SizeFigures], outcome: str) -> Iterator[dict[str, Any]]:
    """Old beside new, for each size and figure that either has. With no `outcome`, that is the verdict at the size."""
    before = {each.size: each for each in old}
    after = {each.size: each for each in new}
    for size in before | after:
        was = _numbers(before.get(size))
        now = _numbers(after.get(size))
        row = {"study": study, "size": size, "outcome": outcome or after[size].verdict}
        for name in was | now:
            yield row | {"figure": name, "old": was.get(name), "new": now.get(name)}


def _numbers(at_size: SizeFigures | None) -> dict[str, float]:
    return {**at_size.figures, "replicates": at_size.replicates} if at_size else {}


def cautions(account: Mapping[str, Any]) -> Iterator[str]:
    """What a user should know or do about the baseline, from the key `baseline` of a summary."""

    def accept(name: str) -> str:
        return option(account["renamed"].get(name, name))

    successors = account["successors"]
    for name, why in account["uncompared"].items():
        if why != _NEW:
            yield f"{name} was not compared, because {why}. If that is meant, renew its pin with {accept(name)}."
        elif name not in successors.values():
            yield f"{name} was not compared, because {why}. --pin adds it."
    for name in dict.fromkeys(row["study"] for row in account["figures"] if row["outcome"] == "fail"):
        yield f"{name} fails against its baseline. If the change is meant, renew its pin with {accept(name)}."
    for name in account["vanished"]:
        yield (
            f"{name} is pinned, but was not made: its test was skipped, ended early, or is renamed or gone. "
            f"Restore it, or drop its pin with {option(name)}."
        )
    if successors:
        yield _how_to_carry_over(successors)
    for name, old in account["renamed"].items():
        if account["pinned"]:
            yield f"{name} was pinned as {old}. The pin now has the new name."
        elif account["pinned"] is None:
            yield f"{name} was pinned as {old}. --pin moves that pin to the new name."
    changed = renewed_pins(account)
    if changed:
        yield f"These pins were renewed or dropped with --accept, and not compared: {', '.join(changed)}."
    for name, why in account["unpinned"].items():
        yield f"{name} could not be pinned, because {why}. {accept(name)} tries again, and goes without if that fails."
    for name, why in account["excused"].items():
        yield f"{name} could not be pinned, as was accepted, because {why}."
    if account["pinned"]:
        for name, promise in account["promises"].items():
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


def _how_to_carry_over(successors: Mapping[str, str]) -> str:
    """The options come last, with no full stop, so that they can be copied."""
    options = " ".join(option(f"{old}={new}") for old, new in successors.items())
    if len(successors) > 1:
        doubt = "These new studies may be pinned ones under other names. If so, carry the pins over"
    else:
        [(old, new)] = successors.items()
        doubt = f"{new} is new, and may be {old} under another name. If so, carry the pin over"
    return f"{doubt} by adding this to the same command (for pytest, as --esseen-accept): {options}"
