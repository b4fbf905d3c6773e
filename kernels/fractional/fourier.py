"""The FFT of the circulant sampler, on the vector lanes. With SciPy's, a path takes nearly twice as long.

For a length N = 16 M, frequency 16 k + l goes to lane l of row k. With w = exp(-2 pi i / N), output j + M m is

    sum over l of w^(M l m) w^(l j) Z_l(j),        Z_l(j) = sum over k of w^(16 k j) input(16 k + l).

So one transform of length M runs down the rows. Then 16 rows at a time are transposed, turned by w^(l j), and
transformed down the rows again. Row 2 k of a block holds real parts, and row 2 k + 1 imaginary ones.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from sympy import factorint

from esseen.kernels.compiling import inlined, jitted, kernel
from esseen.kernels.lanes import CUBE, INDICES, MATRIX, Floats, Integers, new_rows
from esseen.kernels.packs import SLICE, WIDTH, Pack, align_stack, read, read_slice, write

_LARGEST_RADIX = 11
# Below these lengths the tiles are half empty. Above them, a fresh block costs more than the lanes gain.
_SHORTEST, _LONGEST = 2**8, 2**20
_ROWS_IN_THE_CACHE = 128

_Plan = tuple[Integers, Integers, Floats]
_PLAN = types.Tuple((INDICES, INDICES, MATRIX))
_Complex = tuple[Pack, Pack]
_Four = tuple[Any, Any, Any, Any]


def suits_the_lanes(size: int) -> bool:
    """Whether `LaneTransform` takes this length."""
    return size % WIDTH == 0 and _SHORTEST <= size <= _LONGEST and max(factorint(size)) <= _LARGEST_RADIX


class LaneTransform:
    """The first outputs of the FFT of complex noise times these real amplitudes."""

    def __init__(self, amplitudes: Floats) -> None:
        self._plan, self._sixteenths = _plan(len(amplitudes) // WIDTH), _plan(WIDTH)[2]
        self._amplitudes = amplitudes.reshape(-1, WIDTH)[self._plan[1]]
        turns = np.exp(-2j * np.pi / len(amplitudes) * np.outer(np.arange(WIDTH), np.arange(WIDTH)))
        self._turns = np.stack([turns.real, turns.imag], axis=1).reshape(2 * WIDTH, WIDTH)

    def __call__(self, noise: Floats, pairs: Floats) -> None:
        """Each row of `noise` has real and imaginary parts in turn. Those of its transform go to pairs[row]."""
        _transform(noise, self._amplitudes, self._plan, self._turns, self._sixteenths, pairs)


def _plan(length: int) -> _Plan:
    """The radix of each pass, the input that each row starts with, and the roots of unity."""
    powers = factorint(length)
    fours, twos = divmod(powers.pop(2, 0), 2)
    odd = [prime for prime, power in powers.items() for _ in range(power)]
    # A first pass of four is taken as the rows are loaded.
    radices = [4] * min(fours, 1) + odd + [2] * twos + [4] * (fours - 1)
    sources = np.arange(length).reshape(radices).T.ravel()
    roots = np.exp(-2j * np.pi / length * np.arange(length))
    return np.array(radices, dtype=np.int64), sources, roots.view(np.float64).reshape(length, 2)


def _unzipping(_: Any, a: Any, b: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        masks = (ir.VectorType(ir.IntType(32), WIDTH)(list(range(first, 2 * WIDTH, 2))) for first in range(2))
        halves = [builder.shuffle_vector(*operands, mask) for mask in masks]
        return context.make_tuple(builder, signature.return_type, halves)

    return types.UniTuple(a, 2)(a, b), lower


_unzip: Callable[[Pack, Pack], tuple[Pack, Pack]] = intrinsic(_unzipping)
"""The even lanes of two packs, and the odd ones."""


@inlined
def _get(block: Floats, row: int) -> _Complex:
    return read(block, 2 * row, 0), read(block, 2 * row + 1, 0)


@inlined
def _slice(block: Floats, row: int, lane: int) -> _Complex:
    """One slice. The eight whole packs of a butterfly would not fit in the registers."""
    return read_slice(block, 2 * row, lane), read_slice(block, 2 * row + 1, lane)


@inlined
def _put(block: Floats, row: int, lane: int, z: _Complex) -> None:
    write(block, 2 * row, lane, z[0])
    write(block, 2 * row + 1, lane, z[1])


@inlined
def _times(z: _Complex, w: _Complex) -> _Complex:
    return z[0] * w[0] - z[1] * w[1], z[0] * w[1] + z[1] * w[0]


@inlined
def _root(roots: Floats, root: int) -> _Complex:
    return roots[np.uint64(root), 0], roots[np.uint64(root), 1]


@inlined
def _butterfly(a: _Complex, b: _Complex) -> tuple[_Complex, _Complex]:
    return (a[0] + b[0], a[1] + b[1]), (a[0] - b[0], a[1] - b[1])


@inlined
def _put_four(block: Floats, row: int, lane: int, span: int, inputs: _Four) -> None:
    """Writes the transform of four inputs to rows that are `span` apart."""
    (a, c), (b, d) = _butterfly(inputs[0], inputs[2]), _butterfly(inputs[1], inputs[3])
    _put(block, row, lane, (a[0] + b[0], a[1] + b[1]))
    _put(block, row + span, lane, (c[0] + d[1], c[1] - d[0]))
    _put(block, row + 2 * span, lane, (a[0] - b[0], a[1] - b[1]))
    _put(block, row + 3 * span, lane, (c[0] - d[1], c[1] + d[0]))


@jitted
def _join_four(block: Floats, start: int, stop: int, span: int, roots: Floats) -> None:
    """Joins each four neighbouring transforms of length `span`, in these rows, into one."""
    stride = len(roots) // (4 * span)
    for first in range(start, stop, 4 * span):
        for j in range(span):
            row, root = first + j, j * stride
            u, v, w = _root(roots, root), _root(roots, 2 * root), _root(roots, 3 * root)
            for lane in range(0, WIDTH, SLICE):
                a, b = _slice(block, row, lane), _times(_slice(block, row + span, lane), u)
                c, d = _times(_slice(block, row + 2 * span, lane), v), _times(_slice(block, row + 3 * span, lane), w)
                _put_four(block, row, lane, span, (a, b, c, d))


@jitted
def _join_two(block: Floats, start: int, stop: int, span: int, roots: Floats) -> None:
    stride = len(roots) // (2 * span)
    for first in range(start, stop, 2 * span):
        for j in range(span):
            row, w = first + j, _root(roots, j * stride)
            for lane in range(0, WIDTH, SLICE):
                a, b = _butterfly(_slice(block, row, lane), _times(_slice(block, row + span, lane), w))
                _put(block, row, lane, a)
                _put(block, row + span, lane, b)


@jitted
def _join_odd(block: Floats, start: int, stop: int, span: int, roots: Floats, radix: int, spare: Floats) -> None:
    """Inputs k and radix - k have conjugate weights, so their sum takes the cosine and their difference the sine."""
    stride, turn = len(roots) // (radix * span), len(roots) // radix
    for first in range(start, stop, radix * span):
        for j in range(span):
            row, root = first + j, j * stride
            total = head = _get(block, row)
            for k in range(1, radix // 2 + 1):
                a, b = _butterfly(
                    _times(_get(block, row + k * span), _root(roots, k * root)),
                    _times(_get(block, row + (radix - k) * span), _root(roots, (radix - k) * root)),
                )
                _put(spare, k, 0, a)
                _put(spare, radix - k, 0, b)
                total = total[0] + a[0], total[1] + a[1]
            _put(block, row, 0, total)
            for m in range(1, radix // 2 + 1):
                even, odd, power = head, (head[0] - head[0], head[1] - head[1]), 0
                for k in range(1, radix // 2 + 1):
                    power += m - radix if power + m >= radix else m
                    a, b, (cosine, sine) = _get(spare, k), _get(spare, radix - k), _root(roots, power * turn)
                    even = even[0] + a[0] * cosine, even[1] + a[1] * cosine
                    odd = odd[0] - b[1] * sine, odd[1] + b[0] * sine
                a, b = _butterfly(even, odd)
                _put(block, row + m * span, 0, a)
                _put(block, row + (radix - m) * span, 0, b)


@inlined
def _input(noise: Floats, pair: int, amplitudes: Floats, sources: Integers, row: int) -> _Complex:
    first, amplitude = 2 * WIDTH * sources[np.uint64(row)], read(amplitudes, row, 0)
    real, imaginary = _unzip(read(noise, pair, first), read(noise, pair, first + WIDTH))
    return real * amplitude, imaginary * amplitude


@jitted
def _down_the_rows(noise: Floats, pair: int, amplitudes: Floats, plan: _Plan, block: Floats, spare: Floats) -> None:
    """A few rows at a time go as far as they can, so that most passes find their rows in the cache."""
    align_stack()
    radices, sources, roots = plan
    at_once = 1
    for radix in radices:
        if at_once * radix > _ROWS_IN_THE_CACHE:
            break
        at_once *= radix
    for stop in range(at_once, len(roots) + 1, at_once):
        if radices[0] == 4:
            for row in range(stop - at_once, stop, 4):
                a, b = _input(noise, pair, amplitudes, sources, row), _input(noise, pair, amplitudes, sources, row + 1)
                c = _input(noise, pair, amplitudes, sources, row + 2)
                _put_four(block, row, 0, 1, (a, b, c, _input(noise, pair, amplitudes, sources, row + 3)))
            span, done = 4, 1
        else:
            for row in range(stop - at_once, stop):
                _put(block, row, 0, _input(noise, pair, amplitudes, sources, row))
            span, done = 1, 0
        for level in range(done, len(radices)):
            radix = radices[level]
            if stop % (span * radix):
                break
            start = stop - max(span * radix, at_once)
            if radix == 4:
                _join_four(block, start, stop, span, roots)
            elif radix == 2:
                _join_two(block, start, stop, span, roots)
            else:
                _join_odd(block, start, stop, span, roots, radix, spare)
            span *= radix


@inlined
def _dealt(rows: Floats, first: int) -> _Four:
    """The values of four rows, each two apart, dealt in turn into four heaps. Done twice, that transposes a tile."""
    a, b = _unzip(read(rows, first, 0), read(rows, first + 2, 0))
    c, d = _unzip(read(rows, first + 4, 0), read(rows, first + 6, 0))
    (a, c), (b, d) = _unzip(a, c), _unzip(b, d)
    return a, b, c, d


@inlined
def _lane(z: _Complex, lane: int, first: int, roots: Floats, turns: Floats) -> _Complex:
    """Z_l(j) w^(l j), for the 16 values of j from `first` on."""
    return _times(_times(z, _root(roots, lane * (first // WIDTH))), _get(turns, lane))


@jitted
def _begin_across(block: Floats, first: int, roots: Floats, turns: Floats, tile: Floats, spare: Floats) -> None:
    """Transposes the 16 rows from `first` on, and takes them through the first of their two passes."""
    align_stack()
    for k in range(4):
        for part in range(2):
            heaps = _dealt(block, 2 * (first + 4 * k) + part)
            for heap in range(4):
                write(spare, 2 * (k + 4 * heap) + part, 0, heaps[heap])
    for k in range(4):
        x, y = _dealt(spare, 8 * k), _dealt(spare, 8 * k + 1)
        a, b = _lane((x[0], y[0]), k, first, roots, turns), _lane((x[1], y[1]), k + 4, first, roots, turns)
        c, d = _lane((x[2], y[2]), k + 8, first, roots, turns), _lane((x[3], y[3]), k + 12, first, roots, turns)
        _put_four(tile, 4 * k, 0, 1, (a, b, c, d))


@kernel(MATRIX, MATRIX, _PLAN, MATRIX, MATRIX, CUBE)
def _transform(
    noise: Floats, amplitudes: Floats, plan: _Plan, turns: Floats, sixteenths: Floats, pairs: Floats
) -> None:
    roots, length, n = plan[2], len(amplitudes), pairs.shape[2]
    # The last tile may reach past the transform, into rows of zeros.
    block = new_rows(2 * (length + WIDTH), WIDTH)
    tile, spare = new_rows(2 * WIDTH, WIDTH), new_rows(2 * WIDTH, WIDTH)
    for pair in range(len(pairs)):
        out = pairs[pair]
        _down_the_rows(noise, pair, amplitudes, plan, block, spare)
        for first in range(0, length, WIDTH):
            _begin_across(block, first, roots, turns, tile, spare)
            _join_four(tile, 0, len(sixteenths), len(sixteenths) // 4, sixteenths)
            for m in range(WIDTH):
                place = first + m * length
                count = min(WIDTH, length - first, n - place)
                if count <= 0:
                    break
                for part in range(2):
                    if count == WIDTH:
                        write(out, part, place, read(tile, 2 * m + part, 0))
                    else:
                        for j in range(count):
                            out[part, place + j] = tile[2 * m + part, j]
