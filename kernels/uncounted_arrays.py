"""Arrays without reference counts, for the inner loop of a driver.

Numba counts the references to an array with atomic instructions, at each slice and around many calls. Each waits for
all earlier stores, so a few of them cost as much as a whole step of a simple model.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from numba import types
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

Array = TypeVar("Array")


def _borrowed(_: Any, arrays: Any) -> Any:
    return arrays(arrays), lambda context, builder, _, operands: _uncounted(context, builder, arrays, operands[0])


def _uncounted(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if isinstance(kind, types.Array):
        view = context.make_array(kind)(context, builder, value)
        view.meminfo, view.parent = view.meminfo.type(None), view.parent.type(None)
        return view._getvalue()
    for place, member in enumerate(kind if isinstance(kind, types.BaseTuple) else ()):
        view = _uncounted(context, builder, member, builder.extract_value(value, place))
        value = builder.insert_value(value, view, place)
    return value


def _reshaped(_: Any, memory: Any, rows: Any, lanes: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        whole, view = (
            context.make_array(memory)(context, builder, operands[0]),
            context.make_array(memory)(context, builder),
        )
        strides = [builder.mul(operands[2], whole.itemsize), whole.itemsize]
        populate_array(view, whole.data, list(operands[1:]), strides, whole.itemsize, meminfo=None)
        return view._getvalue()

    return (memory(memory, types.intp, types.intp), lower) if (memory.layout, memory.ndim) == ("C", 2) else None


def _keep_alive(_: Any, owners: Any) -> Any:
    return types.void(owners), lambda context, *_: context.get_dummy_value()


borrowed: Callable[[Array], Array] = intrinsic(_borrowed)
"""Views of an array, or of those in a tuple. A driver that made the arrays calls `keep_alive` on them at its end."""

reshaped: Callable[[Array, int, int], Array] = intrinsic(_reshaped)
"""reshaped(matrix, rows, lanes) is the start of its memory in that shape. The size is not checked."""

keep_alive: Callable[[object], None] = intrinsic(_keep_alive)
"""Does nothing, but Numba frees an array just after its last mention, and this is one."""
