"""The source of a study of finished results, which can draw no more."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

from esseen.errors import UsageError
from esseen.studies.replicates.calls import Part, as_part, read_batch
from esseen.studies.replicates.store import Incidents, Store
from esseen.studies.sample import Size
from esseen.studies.source import Pace
from esseen.studies.values.fields import read_fields, stack_replicates
from esseen.studies.values.flattening import Form


class FinishedResults:
    """A `Source` of rows that are all there is."""

    streams: frozenset[tuple[int, str]] = frozenset()
    hung = False

    def __init__(self, part: Part) -> None:
        self.stores: Mapping[Size, Store] = {size: Store.holding(rows) for size, rows in part.items()}

    def in_use(self, sizes: Sequence[Size]) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    def reach(self, size: Size, count: int, deadline: float) -> bool:
        """Finished results come whole, whatever the count."""
        return True

    def pace(self, size: Size) -> Pace:
        return Pace(self.stores[size].count, self.stores[size].bytes_a_replicate)

    def replay(self, size: Size, index: int) -> Any:
        raise UsageError("A study made from finished results has no subject to replay.")

    def cautions(self, size: Size) -> list[str]:
        return []

    def ignores_its_stream(self, size: Size) -> bool:
        return False


def read_results(results: object, sizes: Sequence[Size]) -> Part:
    """Results that are shaped as a batch, or listed one by one."""
    if isinstance(results, list | tuple) and results and all(isinstance(row, Mapping) for row in results):
        form = Form()
        fields = stack_replicates([read_fields(row, form, 0 if sizes[0] is None else 1) for row in results])
        return as_part(fields, None, sizes, Incidents(), form)
    return read_batch(results, None, sizes, Incidents())
