"""Finds the data frames in a file of R, and decodes only the columns that are asked for."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import rdata
from rdata.parser import RObject, RObjectType

from esseen.errors import UsageError
from esseen.files.grid import RawCells, Wanted, only_part, require_rows, stored_grid

_BIND = "In R, save one of them. Or stack them with dplyr::bind_rows(..., .id = 'name'), and give --by name."


class _Frame(NamedTuple):
    """A data frame, with the items of the list that holds it if that list has no names."""

    title: str
    node: RObject
    siblings: list[RObject] | None


def read_r(path: Path, wanted: Wanted) -> RawCells:
    """Read the data frame that has the columns, at any depth of lists.

    If `wanted.stacks`, a list without names, as `lapply` gives it, holds the pieces of one table.
    """
    # rdata warns of a .rda file's ending, and of each class that it reads as the plainer one beneath.
    with warnings.catch_warnings(action="ignore"):
        file = _File(path)
        frames = list(file.frames(file.root, "", None))
        if not frames:
            raise UsageError(f"{path} holds no data frame. In R, save as.data.frame() of the object.")
        found = [frame for frame in frames if wanted.find(file.names(frame.node))]
        pieces = found[0].siblings if found else None
        if wanted.stacks and pieces and len(found) > 1 and all(frame.siblings is pieces for frame in found):
            return _stacked(file, pieces, wanted)
        titled = [(frame.title, frame.node) for frame in found]
        headers = [file.names(frame.node) for frame in frames]
        advice = _BIND if wanted.stacks else "In R, save one of them."
        node = only_part(path, "data frames", titled, wanted, headers, advice)
        return stored_grid(path, file.columns(node, wanted), wanted)


def _stacked(file: "_File", pieces: list[RObject], wanted: Wanted) -> RawCells:
    for place, piece in enumerate(pieces, 1):
        if not file.is_frame(piece) or not piece.value or not len(piece.value[0].value):
            raise UsageError(
                f"Item {place} of the list in {file.path} is no data frame with rows. If it is a failed replicate, "
                "make it a row of NA, so that it is counted."
            )
    if len({frozenset(file.names(piece)) for piece in pieces}) > 1:
        raise UsageError(f"The data frames of {file.path} differ in their columns. {_BIND}")
    whole = pd.concat([file.columns(piece, wanted) for piece in pieces], ignore_index=True)
    note = f"The {len(pieces):,} data frames in the list are read as one table, in their order."
    return stored_grid(file.path, whole, wanted, (note,))


class _File:
    """The parsed objects of a file. Nothing is converted unasked, so no other column or object can be in the way."""

    def __init__(self, path: Path) -> None:
        parsed = rdata.parser.parse_file(path)
        self.path = path
        self.root = parsed.object
        self._converter = rdata.conversion.SimpleConverter(_CLASSES, default_encoding=parsed.extra.encoding)

    def frames(self, node: RObject, title: str, siblings: list[RObject] | None) -> Iterator[_Frame]:
        if self.is_frame(node):
            yield _Frame(title, node, siblings)
        elif node.info.type is RObjectType.LIST:
            for name, item in self._pairs(node):
                yield from self.frames(item, name, None)
        # A fitted model beside the results is a list too, but the data inside it are not what was meant.
        elif node.info.type is RObjectType.VEC and (node is self.root or set(self._texts(node, "class")) <= {"list"}):
            names = self.names(node)
            for place, item in enumerate(node.value):
                if names:
                    yield from self.frames(item, f"{title}${names[place]}".removeprefix("$"), None)
                else:
                    yield from self.frames(item, f"{title}[[{place + 1}]]", node.value)

    def is_frame(self, node: RObject) -> bool:
        return node.info.type is RObjectType.VEC and "data.frame" in self._texts(node, "class")

    def names(self, node: RObject) -> list[str]:
        return self._texts(node, "names")

    def columns(self, frame: RObject, wanted: Wanted) -> Any:
        """Decode the wanted columns of a data frame that has them."""
        names = self.names(frame)
        places = sorted(set((wanted.find(names) or {}).values()))
        return pd.DataFrame({names[place]: self._column(names[place], frame.value[place]) for place in places})

    def _column(self, name: str, node: RObject) -> Any:
        values = self._converter.convert(node)
        if node.info.type is RObjectType.VEC or np.shape(values)[1:] not in ((), (1,)):
            raise UsageError(f"{self.path}, column {name!r}: it is a list or a matrix. In R, make it a plain vector.")
        require_rows(self.path, len(values))
        if isinstance(values, pd.Series):
            return values
        # R's missing whole numbers come as a mask, which names or dimnames on the vector would lose.
        if node.info.type in (RObjectType.INT, RObjectType.LGL) and np.ma.is_masked(node.value):
            return pd.Series(np.ma.filled(node.value.astype(float), np.nan))
        return pd.Series(np.asarray(values).ravel())

    def _texts(self, node: RObject, attribute: str) -> list[str]:
        stored = dict(self._pairs(node.attributes)).get(attribute)
        return [] if stored is None else list(map(str, self._converter.convert(stored)))

    def _pairs(self, node: RObject | None) -> Iterator[tuple[str, RObject]]:
        while node is not None and node.info.type is RObjectType.LIST:
            name = "" if node.tag is None else str(self._converter.convert(node.tag))
            item, node = node.value
            yield name, item


def _factor(codes: Any, attributes: Any) -> Any:
    """Give the labels. Codes count from 1, and a level may itself be missing."""
    labels = np.array([None, *attributes["levels"]], dtype=object)
    return pd.Series(labels[np.nan_to_num(_floats(codes)).astype(int)], dtype="string")


def _integer64(doubles: Any, _: Any) -> Any:
    """Give the whole numbers whose bits the package bit64 keeps in doubles. The least of them stands for NA."""
    whole = np.array(doubles, dtype=np.float64).ravel().view(np.int64)
    return pd.Series(pd.arrays.IntegerArray(whole, whole == np.iinfo(np.int64).min))


def _dates(days: Any, _: Any) -> Any:
    return pd.Series(pd.to_datetime(_floats(days), unit="D"))


def _instants(seconds: Any, attributes: Any) -> Any:
    zone = str(attributes.get("tzone", [""])[0]) or "UTC"
    return pd.Series(pd.to_datetime(_floats(seconds), unit="s", utc=True).tz_convert(zone))


def _floats(values: Any) -> Any:
    return np.ma.asarray(values, float).filled(np.nan).ravel()


_CLASSES: Any = {"factor": _factor, "integer64": _integer64, "Date": _dates, "POSIXct": _instants}
