"""A 3 x 3 convolution of few maps, pooled before it is ever written. See `ops.conv_pool`.

The maps of three neighbouring bins lie together, as a window. So each frame of the convolution's
kernel takes one matrix product. The gradient convolves again, which is quicker than reading.
"""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental import pallas as pl

from seldjax.ops.kernels.launch import Program, load, over_rows, product, store

TAPS = 3
ALIGNMENT = 4  # of the maps, so that windows are copied 8 bytes at a time
TILES = 64  # pooled ones, in a group
PROGRAMS = 768  # on a device
STAGES = 3  # how many members' windows are on their way


class _Layout:
    """Where each tile's windows lie in a padded, flat row, and which program has the tile."""

    def __init__(self, shape: tuple[int, ...], size: tuple[int, int]) -> None:
        batch, time, self.bins, maps = shape
        self.size, self.count = size, time * self.bins // math.prod(size)
        self.maps = maps + -maps % ALIGNMENT
        self.window = pl.next_power_of_2(TAPS * self.maps)
        rows = pl.cdiv(batch, max(jax.sharding.get_abstract_mesh().size, 1))
        self.groups = pl.cdiv(self.count, TILES * pl.cdiv(PROGRAMS, rows))  # in a program
        self.parts = pl.cdiv(self.count, TILES * self.groups)

    def operands(self, x: jax.Array, kernel: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Returns flat rows, and (taps, channels, window) weights that are 0 where it overhangs."""
        spare, used = (0, self.maps - x.shape[-1]), TAPS * self.maps
        x = jnp.pad(x, [(0, 0), (1, 2), (1, 1), spare])  # a frame more, for the last overhang
        kernel = jnp.pad(kernel, [(0, 0), (0, 0), spare, (0, 0)]).reshape(TAPS, used, -1)
        kernel = jnp.pad(kernel, [(0, 0), (0, self.window - used), (0, 0)])
        return x.reshape(len(x), -1), kernel.swapaxes(1, 2)

    def tiles(self, program: Program, group: jax.Array) -> jax.Array:
        return (program.part * self.groups + group) * TILES + jnp.arange(TILES)

    def existing(self, tiles: jax.Array, values: jax.Array) -> jax.Array:
        """Zeroes the (channels, tiles) values of tiles that are past the row's end."""
        if self.count == self.parts * self.groups * TILES:
            return values
        return jnp.where(tiles[None] < self.count, values, 0)

    def convolve(self, x: Any, weights: list, tiles: jax.Array, member: jax.Array) -> tuple:
        """Returns this member of each tile as (channels, tiles), and its windows."""
        (height, width), frame = self.size, self.bins + 2
        tiles, across = jnp.minimum(tiles, self.count - 1), self.bins // width
        corners = lax.div(tiles, across) * height * frame + lax.rem(tiles, across) * width
        places = (corners * self.maps)[:, None] + jnp.arange(self.window)[None]
        shift = lax.div(member, width) * frame + lax.rem(member, width)
        windows = [x[places + (shift + tap * frame) * self.maps] for tap in range(TAPS)]
        first, *others = (product(w, each.T) for w, each in zip(weights, windows, strict=True))
        return sum(others, first), windows


def scan(
    take: Callable,
    size: tuple[int, int],
    x: jax.Array,
    kernel: jax.Array,
    bias: jax.Array,
    sign: jax.Array,
) -> list[jax.Array]:
    """Returns the tiles' extremes and their places, and partial sums of values and of squares."""
    layout, channels = _Layout(x.shape, size), len(bias)

    def conv_pool(program: Program, x: Any, kernel: Any, *refs: Any) -> None:
        bias, sign = (ref[...][:, None] for ref in refs[:2])
        extremes, places, totals, squares = refs[2:]
        weights, zeros = [kernel[tap] for tap in range(TAPS)], jnp.zeros((channels, TILES))

        def pool(group: jax.Array, sums: list) -> list:
            tiles = layout.tiles(program, group)

            def add(member: jax.Array, found: tuple) -> tuple:
                values, _ = layout.convolve(x, weights, tiles, member)
                return take(found, member, values, bias, sign)

            start = (zeros - jnp.inf, zeros.astype(jnp.int32), zeros, zeros)
            best, where, *own = lax.fori_loop(0, math.prod(size), add, start)
            store(extremes, tiles, jnp.arange(channels), (best * sign).T)
            store(places, tiles, jnp.arange(channels), where.T)
            return [s + layout.existing(tiles, o).sum(1) for s, o in zip(sums, own, strict=True)]

        sums = lax.fori_loop(0, layout.groups, pool, [jnp.zeros(channels)] * 2)
        totals[program.part], squares[program.part] = sums

    pooled, partial = (layout.count, channels), ((layout.parts, channels), jnp.float32)
    results = [(pooled, x.dtype), (pooled, jnp.int8), partial, partial]
    rows, weights = layout.operands(x, kernel)
    extremes, *others = over_rows(
        conv_pool, [rows], [weights, bias, sign], results, parts=layout.parts, stages=STAGES
    )
    return [extremes.reshape(len(x), -1, layout.bins // size[1], channels), *others]


def spread(
    slope: Callable,
    size: tuple[int, int],
    x: jax.Array,
    kernel: jax.Array,
    where: jax.Array,
    d_extreme: jax.Array,
    *shared: jax.Array,
) -> tuple[jax.Array, jax.Array]:
    """Returns the cotangents of the kernel and the bias. `shared` has a value for each channel."""
    layout, channels = _Layout(x.shape, size), kernel.shape[-1]

    def conv_pool_back(program: Program, x: Any, where: Any, d_extreme: Any, *refs: Any) -> None:
        kernel, *constants, d_kernel, d_bias = refs
        weights = [kernel[tap] for tap in range(TAPS)]
        constants = [ref[...][:, None] for ref in constants]

        def unpool(group: jax.Array, sums: tuple) -> tuple:
            tiles = layout.tiles(program, group)
            places, d_own = (load(r, tiles, jnp.arange(channels)).T for r in (where, d_extreme))

            def add(member: jax.Array, sums: tuple) -> tuple:
                by_tap, total = sums
                values, windows = layout.convolve(x, weights, tiles, member)
                d = slope(values, jnp.where(places == member, d_own, 0), *constants)
                d = layout.existing(tiles, d)
                by_tap = [s + product(d, each) for s, each in zip(by_tap, windows, strict=True)]
                return by_tap, total + d.sum(axis=1)

            return lax.fori_loop(0, math.prod(size), add, sums)

        start = ([jnp.zeros((channels, layout.window))] * TAPS, jnp.zeros(channels))
        by_tap, d_bias[program.part] = lax.fori_loop(0, layout.groups, unpool, start)
        for tap, total in enumerate(by_tap):
            d_kernel[program.part, tap] = total

    flat, weights = layout.operands(x, kernel)
    rows = [flat, where, d_extreme.reshape(where.shape)]
    results = [((layout.parts, *shape), jnp.float32) for shape in (weights.shape, (channels,))]
    found = over_rows(
        conv_pool_back, rows, [weights, *shared], results, parts=layout.parts, stages=STAGES
    )
    d_weights, d_bias = (partial.sum(axis=(0, 1)) for partial in found)
    _, back = jax.vjp(lambda kernel: layout.operands(x, kernel)[1], kernel)
    return back(d_weights.astype(kernel.dtype))[0], d_bias
