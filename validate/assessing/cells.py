"""Splits a table of simulation results into cells, one for each scenario and method, and measures each."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from esseen.arguments import Floats, fraction, number
from esseen.assessing.pairing import Pairing, Rows, find_pairing
from esseen.errors import UsageError
from esseen.files.grid import as_shown
from esseen.files.numerals import Unreadable, typed_number
from esseen.files.table import Label, Table, read_table
from esseen.performance.measures import Cell, group_name
from esseen.performance.measuring import measured
from esseen.studies.parameters import filled

_MOST_CELLS = 500

_OF_A_METHOD = ("estimate", "se", "lower", "upper", "pvalue", "warned", "df")

Key = tuple[Label, ...]
Columns = str | Sequence[str] | None


@dataclass(frozen=True, kw_only=True)
class Layout:
    """How to read a table of results. The fields are the options of `esseen assess`.

    In a wide table, each of `_OF_A_METHOD` lists a column for each method.
    """

    estimate: Columns = ()
    truth: Any = None
    truth_column: str = ""
    truth_se: Any = None
    se: Columns = ()
    lower: Columns = ()
    upper: Columns = ()
    pvalue: Columns = ()
    warned: Columns = ()
    df: str | float | Sequence[str | float] | None = ()
    by: Columns = ()
    size: str | None = None
    replicate: str | None = None
    reference: str | None = None
    level: float = 0.95
    decimal: str | None = None
    encoding: str | None = None


@dataclass(frozen=True)
class Reading:
    """The measured cells of a table, how their rows are paired, the reference method, and the table's own notes."""

    cells: list[Cell]
    pairing: Pairing
    reference: Label | None
    notes: tuple[str, ...]


def read_cells(source: Any, layout: Layout) -> Reading:
    """From the path of a table, or a data frame."""
    fraction("--level", layout.level)
    methods = _roles(layout)
    by = list(dict.fromkeys([*filter(None, [layout.size]), *_listed(layout.by)]))
    taken = {"measure", "value", "mcse", *(["method"] if len(methods) > 1 else [])}.intersection(by)
    if taken:
        raise UsageError(f"--by {taken.pop()} would clash with a column of the results. Rename it in the table.")
    other = [*by, *filter(None, [layout.replicate])]
    is_wide = len(methods) > 1
    numeric = list(
        dict.fromkeys(name for roles in methods.values() for name in roles.values() if isinstance(name, str))
    )
    # A truth that was read as a number may also be the name of a column.
    optional = [layout.truth] if isinstance(layout.truth, str) and layout.truth not in numeric else []
    table = read_table(
        source,
        numeric,
        other,
        optional=optional,
        stacks=True,
        encoding=layout.encoding,
        decimal=layout.decimal,
    )
    if any(name in table.frame and name not in other for name in optional):
        truth = np.format_float_scientific(next(iter(methods.values()))["truth"], trim="-")  # type: ignore[arg-type]
        raise UsageError(
            f"--truth {layout.truth} is both a number and a column of {table.path}. Give --truth-column "
            f"{layout.truth} for the column, or for the number --truth={truth}."
        )
    read = {name: table.numbers(name) for name in numeric}
    columns = {method: _columns(table, roles, read, layout.level) for method, roles in methods.items()}

    groups = _groups(table, by, layout.size, len(methods))
    named = {group_name(dict(zip(by, key, strict=True))): rows for key, rows in groups.items()}
    pairing = find_pairing(table, named, layout.replicate)
    parts = {
        (*key, method) if is_wide else key: (pairing.ordered(rows), own)
        for key, rows in groups.items()
        for method, own in columns.items()
    }
    # The last --by is the method. Each is compared with one of them, within the same values of the others.
    has_methods = is_wide or (by and by[-1] != layout.size)
    by = by + ["method"] * is_wide
    reference = _reference([key[-1] for key in parts if has_methods], layout.reference)
    cells = []
    for key, (rows, whole) in parts.items():
        group = dict(zip(by, key, strict=True))
        own = {role: values[rows] for role, values in whole.items()}
        for role in ("truth", "truth_se"):
            if _is_by_scenario(getattr(layout, role)):
                own[role] = np.full(len(rows), _in_scenario(role, getattr(layout, role), group))
        truth_se = float(own.pop("truth_se", np.zeros(1)).max())
        if not truth_se >= 0:
            raise UsageError(f"--truth-se must be 0 or more, but is {truth_se} in {group_name(group)!r}.")
        data_sets = pairing.ids[rows] if pairing.ids is not None else rows if is_wide else None
        cells.append(Cell(group, own, data_sets=data_sets, truth_se=truth_se))
    return Reading(measured(cells, layout.level, reference), pairing, reference, table.notes)


def _is_by_scenario(stated: Any) -> bool:
    return callable(stated) or hasattr(stated, "items")


def _in_scenario(role: str, stated: Any, group: Mapping[str, Label]) -> float:
    """From a function of the --by columns, or a mapping from the values of the first; of the first few, in tuples."""
    if callable(stated):
        value = filled(stated, group)
        if callable(value):
            raise UsageError(f"{role} must be a function of some of the by= columns, by name: {', '.join(group)}.")
        return number(role, value)
    for key, value in stated.items() if group else ():
        parts = key if isinstance(key, tuple) else (key,)
        if all(part == level or str(part) == str(level) for part, level in zip(parts, group.values(), strict=False)):
            return number(role, value)
    raise UsageError(
        f"--{role.replace('_', '-')} has no value for {group_name(group)!r}. Give one for each value of the first --by."
    )


def _listed(given: Any) -> list[Any]:
    return [] if given is None else list(given) if isinstance(given, list | tuple) else [given]


def _roles(layout: Layout) -> dict[str, dict[str, str | float]]:
    """For each method, the column of each role, or the number that stands for one."""
    given = {role: _listed(getattr(layout, role)) for role in _OF_A_METHOD}
    estimates = list(dict.fromkeys(given["estimate"]))
    if not estimates or not all(estimates):
        raise UsageError("--estimate is empty. Give the name of a column.")
    if bool(given["lower"]) != bool(given["upper"]):
        raise UsageError("Give --lower and --upper together.")
    if given["df"] and not given["se"]:
        raise UsageError("--df is for the intervals that are built from --se. Give that too.")
    if layout.truth is None and not layout.truth_column:
        raise UsageError("Give truth=, as a number or the name of a column.")
    for role, names in given.items():
        if len(estimates) == 1 or (role == "df" and len(names) == 1):
            given[role] = names = list(dict.fromkeys(names)) * len(estimates)
        if names and len(names) != len(estimates):
            raise UsageError(
                f"There are {len(estimates)} of --estimate and {len(names)} of --{role}. For a wide table, give one of "
                "each for every method, in the same order."
            )
    stated = {"truth": layout.truth_column} if layout.truth is None else {}
    for role in ("truth", "truth_se"):
        value = getattr(layout, role)
        if not (value is None or _is_by_scenario(value)):
            stated[role] = number_or_column(f"--{role.replace('_', '-')}", value, layout.decimal)  # type: ignore[assignment]
    given["df"] = [number_or_column("--df", each, layout.decimal) for each in given["df"]]
    methods = {
        estimate: {role: names[place] for role, names in given.items() if names} | stated
        for place, estimate in enumerate(estimates)
    }
    for roles in methods.values():
        first: dict[str, str] = {}
        for role, name in roles.items():
            # The estimate may be a limit too, as a sample's maximum is.
            is_limit = role in ("lower", "upper") and name == roles["estimate"]
            if isinstance(name, str) and first.setdefault(name, role) != role and not is_limit:
                raise UsageError(f"--{first[name]} and --{role} both name the column {name!r}. Give each its own.")
    return methods


def number_or_column(option: str, given: str | float, decimal: str | None) -> str | float:
    try:
        value = typed_number(given, decimal) if isinstance(given, str) else given
    except Unreadable as error:
        raise UsageError(f"{option} {given!r} {error.args[1]}") from None
    return given if value is None else number(option, value, above=0 if option == "--df" else -math.inf)


def _columns(
    table: Table, roles: Mapping[str, str | float], read: Mapping[str, Floats], level: float
) -> dict[str, Floats]:
    columns = {
        role: read[name] if isinstance(name, str) else np.full(len(table.frame), name) for role, name in roles.items()
    }
    # A column in single precision cannot hold a truth of 0.1, or a level of 0.05, any closer than this.
    truth = columns.get("truth", np.zeros(1))
    for role, stated in {"lower": truth, "upper": truth, "pvalue": np.array(1 - level)}.items():
        if role in roles and str(table.frame[roles[role]].dtype).lower() == "float32":
            columns[role] = np.where(columns[role] == stated.astype(np.float32), stated, columns[role])
    problems = {
        "truth": (~np.isfinite(truth), "the true value is missing."),
        "se": (columns.get("se", 0) < 0, "a standard error cannot be negative."),
        "lower": (columns.get("lower", 0) > columns.get("upper", 0), "it is above the upper limit."),
        "pvalue": (np.abs(columns.get("pvalue", 0) - 0.5) > 0.5, "a p-value lies between 0 and 1."),
        "df": (columns.get("df", 1) <= 0, "degrees of freedom must be above 0."),
    }
    for role, (bad, problem) in problems.items():
        if np.any(bad):
            raise table.refusal(str(roles[role]), table.frame.index[bad][0], problem)
    finite = {
        role: np.where(np.isfinite(columns[role]), columns[role], np.nan)
        for role in {"estimate", "se"} & columns.keys()
    }
    return columns | finite


def _groups(table: Table, by: Sequence[str], size: str | None, methods: int) -> dict[Key, Rows]:
    """The rows of each group, in the order of the file."""
    if not by:
        return {(): np.arange(len(table.frame))}
    codes, labels = zip(*(_sizes(table, name) if name == size else table.labels(name) for name in by), strict=True)
    grouped = pd.DataFrame(dict(enumerate(codes))).groupby(list(range(len(by))))
    if grouped.ngroups * methods > _MOST_CELLS:
        raise UsageError(
            f"--by gives {grouped.ngroups * methods:,} groups, and the limit is {_MOST_CELLS}. "
            "Is one of them the replicate's number?"
        )
    groups = {
        tuple(values[code[rows[0]]] for code, values in zip(codes, labels, strict=True)): rows
        for rows in sorted(grouped.indices.values(), key=lambda rows: rows[0])
    }
    for key, rows in groups.items():
        if len(rows) == 1 and len(groups) > 1:
            raise UsageError(
                f"{table.path}, row {table.frame.index[rows[0]]} is the only one with "
                f"{group_name(dict(zip(by, key, strict=True)))!r}. Delete it if it is a summary, or mend its label. "
                "--by takes scenarios and methods, not the replicate's number."
            )
    return groups


def _sizes(table: Table, name: str) -> tuple[Rows, list[Label]]:
    sizes = table.numbers(name, counts=True)
    bad = ~(np.isfinite(sizes) & (sizes > 0))
    if bad.any():
        raise table.refusal(name, table.frame.index[bad][0], "a size must be a number above 0.")
    codes, distinct = pd.factorize(sizes)
    return codes, [int(size) if size.is_integer() else size for size in distinct.tolist()]


def _reference(methods: Sequence[Label], typed: str | None) -> Label | None:
    if typed is None:
        return next(iter(methods), None)
    known = {str(method): method for method in methods}
    reference = known.get(as_shown(typed))
    if reference is None:
        raise UsageError(f"--reference {typed!r} is not among the values of the last --by, {list(known)}.")
    return reference
