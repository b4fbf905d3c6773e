"""The cells of a performance table as text, with each Monte Carlo error in brackets."""

import math
import re
from collections.abc import Iterable, Sequence

from esseen.performance.measures import Cell
from esseen.reports.formats import digits_apart

TextRows = tuple[list[str], list[list[str]]]
"""A header and rows. The labels of a cell come before its measures."""


def grid_of(cells: Sequence[Cell], factors: Sequence[str], measures: Sequence[str], mcse: bool) -> TextRows:
    columns = [_column([cell.measures.get(name, (math.nan,) * 2) for cell in cells], mcse) for name in measures]
    labels = [[str(cell.group.get(name, "")) for cell in cells] for name in factors]
    return [*factors, *measures], [list(row) for row in zip(*labels, *columns, strict=True)]


def side_by_side(grid: TextRows, labels: int) -> tuple[TextRows, list[str]]:
    """The table with a row for each condition, and under each measure a column for each method; and those measures."""
    header, rows = grid
    methods = list(dict.fromkeys(row[labels - 1] for row in rows))
    by_condition: dict[tuple[str, ...], dict[str, list[str]]] = {}
    for row in rows:
        by_condition.setdefault(tuple(row[: labels - 1]), {})[row[labels - 1]] = row
    wide = [
        [
            *condition,
            *(own[each][column] if each in own else "-" for column in range(labels, len(header)) for each in methods),
        ]
        for condition, own in by_condition.items()
    ]
    return ([*header[: labels - 1], *methods * len(header[labels:])], wide), header[labels:]


def _column(figures: Sequence[tuple[float, float]], mcse: bool) -> list[str]:
    """With the decimals that show a usual Monte Carlo error to two digits, but for rows that are far from usual."""
    errors = sorted(error for _, error in figures if 0 < error < math.inf)
    sizes = sorted(abs(value) / 10 for value, _ in figures if 0 < abs(value) < math.inf)
    usual = errors or sizes or [1.0]
    common = _decimals(usual[len(usual) // 2])

    def shown(value: float, error: float) -> str:
        if not math.isfinite(value):
            return "-" if math.isnan(value) else str(value)
        own = _decimals(error) if 0 < error < math.inf else common
        decimals = common if abs(own - common) <= 1 else own
        if decimals > 7 or abs(value) >= 1e7:
            text = f"{value:.{min(digits_apart(error, abs(value)), 10)}g}"
            spread = f"{error:.2g}"
        else:
            text = f"{value:z.{decimals}f}"
            spread = f"{error:.{decimals}f}"
        return f"{text} ({spread})" if mcse and math.isfinite(error) else text

    return [shown(*each) for each in figures]


def _decimals(error: float) -> int:
    return max(1 - math.floor(math.log10(error)), 0)


def plain(grid: TextRows, labels: int) -> str:
    rows = [[" ".join(text.split()) for text in row] for row in [grid[0], *grid[1]]]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join((str.ljust if i < labels else str.rjust)(text, widths[i]) for i, text in enumerate(row))
        for row in rows
    )


def markdown(grid: TextRows, labels: int, groups: Sequence[str] = ()) -> str:
    """Any `groups` share the columns after the labels evenly, and are named in each of their headings."""

    def escaped(text: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&~$@#:!]", r"\\\g<0>", " ".join(text.split()))

    rules = ["---" if index < labels else "---:" for index in range(len(grid[0]))]
    header = list(grid[0])
    for index in range(labels, len(header) if groups else 0):
        header[index] = f"{groups[(index - labels) * len(groups) // (len(header) - labels)]}, {header[index]}"
    rows = [list(map(escaped, header)), rules, *(list(map(escaped, row)) for row in grid[1])]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "*": "{*}"} | {
    mark: rf"\{mark}" for mark in "&%$#_{}"
}


def latex(grid: TextRows, labels: int, groups: Sequence[str] = ()) -> str:
    """For the booktabs package. Any `groups` share the columns after the labels evenly, and stand above them."""

    def escaped(text: str) -> str:
        return re.sub(r"^-(?=\d)", "$-$", " ".join(text.split()).translate(str.maketrans(_LATEX)))

    def line(texts: Iterable[str]) -> str:
        return " & ".join(texts) + r" \\"

    header, rows = grid
    lines = [rf"\begin{{tabular}}{{{'l' * labels}{'r' * (len(header) - labels)}}}", r"\toprule"]
    if groups:
        width = (len(header) - labels) // len(groups)
        lines.append(line([""] * labels + [rf"\multicolumn{{{width}}}{{c}}{{{escaped(each)}}}" for each in groups]))
        starts = range(labels + 1, len(header) + 1, width)
        lines.append(" ".join(rf"\cmidrule(lr){{{start}-{start + width - 1}}}" for start in starts))
    lines += [line(map(escaped, header)), r"\midrule", *(line(map(escaped, row)) for row in rows)]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])
