"""Launching a kernel over the rows of a batch, which may be split over several devices."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import triton
from jax.sharding import PartitionSpec

Result = tuple[tuple[int, ...], Any]  # the shape of one row, and the dtype


class Program(NamedTuple):
    """What a running kernel knows of itself."""

    part: jax.Array  # of its row
    synchronise: Callable  # has its threads wait for each other's reads and writes


def over_rows(
    kernel: Callable,
    rows: Sequence[jax.Array],
    shared: Sequence[jax.Array],
    results: Sequence[Result],
    *,
    parts: int = 1,
    warps: int = 4,
    stages: int = 1,
) -> list[jax.Array]:
    """Calls `kernel(program, *rows, *shared, *results)` for each part of each row of a batch.

    The kernel gets references to one row of `rows` and of the results, and to all of `shared`.
    """

    def start(synchronise: Callable, *refs: Any) -> None:
        kernel(Program(lax.rem(pl.program_id(0), parts), synchronise), *refs)

    def one_row(x: Any) -> pl.BlockSpec:
        return pl.BlockSpec((None, *x.shape[1:]), lambda i: (i // parts, *[0] * (x.ndim - 1)))

    def on_one_device(rows: Sequence[jax.Array], shared: Sequence[jax.Array]) -> list[jax.Array]:
        outputs = [jax.ShapeDtypeStruct((len(rows[0]), *shape), kind) for shape, kind in results]
        call = functools.partial(
            pl.pallas_call,
            out_shape=outputs,
            grid=(len(rows[0]) * parts,),
            in_specs=[*map(one_row, rows), *[pl.BlockSpec()] * len(shared)],
            out_specs=[*map(one_row, outputs)],
            compiler_params=triton.CompilerParams(num_warps=warps, num_stages=stages),
            name=getattr(kernel, "func", kernel).__name__.strip("_"),
        )
        compiled = call(functools.partial(start, triton.debug_barrier))
        interpreted = call(functools.partial(start, lambda: None), interpret=True)
        return lax.platform_dependent(*rows, *shared, cuda=compiled, default=interpreted)

    return on_each_device(on_one_device, PartitionSpec("data"))(rows, shared)


def on_each_device(function: Callable, split: PartitionSpec) -> Callable:
    """Runs `function(rows, shared)` on each device's own rows, as XLA cannot split a kernel."""
    if jax.sharding.get_abstract_mesh().size <= 1:
        return function
    specs: Any = {"in_specs": (split, PartitionSpec()), "out_specs": split}
    return jax.shard_map(function, **specs, check_vma=False)


def load(ref: Any, rows: jax.Array, columns: jax.Array) -> jax.Array:
    """Reads these rows and columns of a matrix, with zeros for the rows that it lacks."""
    inside = (rows >= 0) & (rows < len(ref))
    return triton.load(ref.at[rows[:, None], columns[None]], mask=inside[:, None], other=0)


def store(ref: Any, rows: jax.Array, columns: jax.Array, values: jax.Array) -> None:
    """Writes these rows and columns of a matrix, but for the rows past its end."""
    places, inside = ref.at[rows[:, None], columns[None]], rows[:, None] < len(ref)
    triton.store(places, values.astype(ref.dtype), mask=inside)


def product(x: jax.Array, weights: jax.Array) -> jax.Array:
    """Multiplies matrices in the precision of `weights`, and adds in float32."""
    return jnp.dot(x.astype(weights.dtype), weights, preferred_element_type=jnp.float32)
