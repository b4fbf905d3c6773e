"""The files of a store of replicates. Each is NetCDF, holds some rows of one method, and never changes once written.

For each `row` a file has the `condition`, as in "law=normal,n=25", the number of the `replicate`, and 1 in `warned` if
the method warned. `estimate`, `se` and the other fields are by `row`, and for several estimands by `component`. They
are NaN where the method raised. `extra_NAME` is a further number, with its name quoted as in a URL.

The attributes are `esseen_store_format`, `experiment`, `seed`, `method` and `pieces`. The last is JSON, with each
stretch of rows, its form, and the types and places of its errors. Their messages are not stored.
"""

import io
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import h5netcdf
import h5py
import numpy as np

from esseen.errors import UsageError
from esseen.studies.replicates.store import Incidents, Rows
from esseen.studies.values.fields import EXTRA, Fields
from esseen.studies.values.flattening import Form

FORMAT = 1
_VERSION = "esseen_store_format"
_OF_AN_EXTRA = "extra_"
_LABELS = ("condition", "replicate", "warned")
_PACKED: Mapping[str, Any] = {"compression": "gzip", "compression_opts": 1}


@dataclass(frozen=True)
class Piece:
    """Consecutive replicates of one condition, from number `first` on. One call took `seconds` on average."""

    condition: str
    first: int
    rows: Rows
    seconds: float

    @property
    def end(self) -> int:
        return self.first + self.rows.count


def packed(pieces: Sequence[Piece], about: Mapping[str, str]) -> bytes:
    """The file of pieces that all have the same fields. `about` goes into its attributes."""
    counts = [piece.rows.count for piece in pieces]
    conditions = np.array([piece.condition.encode() for piece in pieces], dtype=bytes)
    content = io.BytesIO()
    with h5netcdf.File(content, "w") as file:
        file.attrs.update({_VERSION: FORMAT, **about, "pieces": json.dumps(list(map(_described, pieces)))})
        file.dimensions = {"row": sum(counts), "letter": conditions.itemsize}
        letters = conditions.repeat(counts).view("S1").reshape(sum(counts), -1)
        file.create_variable("condition", ("row", "letter"), data=letters, **_PACKED).attrs["_Encoding"] = "utf-8"
        numbers = np.concatenate([np.arange(piece.first, piece.end, dtype=np.int32) for piece in pieces])
        file.create_variable("replicate", ("row",), data=numbers, shuffle=True, **_PACKED)
        warned = np.concatenate([piece.rows.incidents.warned(piece.first, piece.end) for piece in pieces])
        file.create_variable("warned", ("row",), data=warned.astype(np.int8), **_PACKED)
        for key in pieces[0].rows.fields:
            values = np.concatenate([piece.rows.fields[key] for piece in pieces])
            axes = ("row", "which_control" if key == "control" else "component")[: values.ndim]
            if axes[-1] not in file.dimensions:
                file.dimensions[axes[-1]] = values.shape[-1]
            file.create_variable(_variable(key), axes, data=values, fletcher32=True)
        if "component" in file.dimensions:
            names = pieces[0].rows.form.names(file.dimensions["component"].size)
            file.create_variable(
                "component", ("component",), dtype=h5py.string_dtype(), data=np.array(names, dtype=object)
            )
    return content.getvalue()


def _variable(key: str) -> str:
    return _OF_AN_EXTRA + quote(key.removeprefix(EXTRA), safe="") if key.startswith(EXTRA) else key


def _key(variable: str) -> str:
    return EXTRA + unquote(variable.removeprefix(_OF_AN_EXTRA)) if variable.startswith(_OF_AN_EXTRA) else variable


def _described(piece: Piece) -> dict[str, Any]:
    rows = piece.rows
    return {
        "condition": piece.condition,
        "first": piece.first,
        "count": rows.count,
        "seconds": piece.seconds,
        "form": vars(rows.form),
        "incidents": rows.incidents.to_json(),
    }


class StoredFile:
    """Its list of pieces is read at once, and its values when they are first needed."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._fields: Fields | None = None
        self.pieces: list[tuple[int, Piece]] = []
        """Each without its fields, after the row at which it starts."""
        self._read(self._read_pieces)

    def filled(self, start: int, piece: Piece) -> Piece:
        """One of its pieces, with the fields."""
        if self._fields is None:
            self._read(self._read_fields)
        fields = {key: values[start : start + piece.rows.count] for key, values in (self._fields or {}).items()}
        return replace(piece, rows=replace(piece.rows, fields=fields))

    def release(self) -> None:
        """Free the memory of its values."""
        self._fields = None

    def _read_pieces(self, file: Any) -> None:
        if file.attrs[_VERSION] > FORMAT:
            raise UsageError(f"{self.path} was written by a newer esseen, in format {file.attrs[_VERSION]}. Upgrade.")
        start = 0
        for each in json.loads(file.attrs["pieces"]):
            rows = Rows(each["count"], {}, Incidents.from_json(each["incidents"]), Form.from_json(each["form"]))
            self.pieces.append((start, Piece(each["condition"], each["first"], rows, each["seconds"])))
            start += rows.count

    def _read_fields(self, file: Any) -> None:
        self._fields = {_key(name): file[name][...] for name in file.variables if name not in (*_LABELS, "component")}

    def _read(self, reader: Any) -> None:
        try:
            with self.path.open("rb") as opened, h5netcdf.File(opened, "r") as file:
                reader(file)
        except UsageError:
            raise
        except (OSError, KeyError, ValueError, RuntimeError):
            raise UsageError(
                f"{self.path} cannot be read as stored replicates. Restore it; or delete it, and its replicates are "
                "drawn again."
            ) from None
