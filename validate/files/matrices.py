"""Reads a correlation matrix from a text file or a spreadsheet, with or without the names of its rows and columns."""

from pathlib import Path

import numpy as np
import pandas as pd

from esseen.arguments import Floats
from esseen.errors import UsageError
from esseen.files.formats import SHEET_SUFFIXES
from esseen.files.text import encoding_of, split_line

_MOST_BYTES = 2**25


def read_correlations(path: Path) -> Floats:
    """Read the square at the bottom right. Names may take a row above it and a column, and titles any rows above."""
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise UsageError(f"{path} is above the limit of 32 MiB for a correlation matrix.")
        rows = _sheet_rows(path) if path.suffix.lower() in SHEET_SUFFIXES else _text_rows(path)
    except UsageError:
        raise
    except Exception as error:  # Each reader has errors of its own for a damaged file.
        raise UsageError(f"Cannot read {path}: {getattr(error, 'strerror', None) or str(error).strip()}") from None
    rows = [row for row in rows if any(row)]
    if not rows:
        raise UsageError(f"{path} is empty. It should hold a correlation matrix.")
    rows = _without_empty_columns(rows)
    size = min(len(rows), len(rows[-1]))
    if size > 1 and size == len(rows[-1]) and (len(rows[-size]) < size or np.isnan(_number(rows[-size][0]))):
        size -= 1
    body = rows[-size:]
    titles = rows[: -size - 1]
    if any(map(_holds_correlations, titles)) or len(body[0]) > size + 1 or len({len(row) for row in body}) > 1:
        widths = " or ".join(map(str, sorted({len(row) for row in rows})[-3:]))
        raise UsageError(
            f"{path} has {len(rows)} rows of {widths} cells, which is no square matrix. Give one matrix with both "
            "triangles, and at most one row and one column of names."
        )
    names = [row[0] for row in body]
    header = rows[-size - 1][-size:] if len(rows) > size else []
    if len(body[0]) > size and names != header and sorted(names) == sorted(header):
        raise UsageError(f"{path} has its rows in another order than its columns. Put them in the order of the assets.")
    for surplus, where in [(header, "first row"), (names * (len(body[0]) > size), "first column")]:
        if any(0 < abs(_number(cell)) < 1 for cell in surplus):
            raise UsageError(
                f"{path} is no square matrix: its {where} holds correlations, where only names could stand."
            )
    matrix = np.array([[_number(cell) for cell in row[-size:]] for row in body])
    if np.isnan(matrix).any():
        i, j = np.argwhere(np.isnan(matrix))[0]
        raise UsageError(
            f"{path}: the correlation in row {i + 1}, column {j + 1} is {body[i][j - size]!r}. Give each as a number, "
            "such as 0.3, in both triangles."
        )
    return matrix


def _without_empty_columns(rows: list[list[str]]) -> list[list[str]]:
    """Drop the columns that are empty in all rows but titles."""
    table = [row for row in rows if sum(map(bool, row)) > 1] or rows
    used = {place for row in table for place, cell in enumerate(row) if cell}
    return [[cell for place, cell in enumerate(row) if place in used] or [""] for row in rows]


def _holds_correlations(row: list[str]) -> bool:
    return sum(abs(_number(cell)) <= 1 for cell in row) > 1


def _number(cell: str) -> float:
    """No correlation has thousands, so a comma in one is a decimal mark."""
    try:
        return float(cell.replace(",", ".").replace("\u2212", "-"))
    except ValueError:
        return np.nan


def _text_rows(path: Path) -> list[list[str]]:
    lines = path.read_text(encoding_of(path)).removeprefix("\ufeff").splitlines()
    lines = [line for line in lines if line.strip() and not line.startswith(("#", "sep="))]
    separator = next((mark for mark in ";\t," if lines and mark in lines[-1]), " ")
    return [[cell.strip() for cell in split_line(line, separator)] for line in lines]


def _sheet_rows(path: Path) -> list[list[str]]:
    sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=str, engine="calamine")
    filled = [sheet.fillna("").to_numpy().tolist() for sheet in sheets.values() if not sheet.empty]
    matrices = [rows for rows in filled if any(map(_holds_correlations, rows))] or filled[:1]
    if len(matrices) > 1:
        raise UsageError(f"{path} has correlations on {len(matrices)} sheets. Keep the matrix in a file of its own.")
    return [row for rows in matrices for row in rows]
