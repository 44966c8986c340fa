"""From a store to the devices. A store that fits stays there, and only indices travel."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Generator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import lax

from seldjax.data.sampling import Stream
from seldjax.data.store import Store
from seldjax.threads import in_threads
from seldjax.training.config import TrainConfig
from seldjax.training.mesh import Devices

Arrays = dict[str, Any]


@dataclasses.dataclass(frozen=True, eq=False)
class Loader:
    """Brings windows of a store to the devices."""

    store: Store
    resident: Arrays  # empty if the store is streamed

    @classmethod
    def of(cls, store: Store, devices: Devices, *, streamed: bool) -> "Loader":
        """Puts the store on every device, unless it is `streamed`."""
        names = () if streamed else store.columns
        return cls(store, {name: devices.put(store.packed(name)) for name in names})

    def request(self, recordings: np.ndarray, starts: np.ndarray, devices: Devices) -> Arrays:
        """Returns, on the host, the indices or the values of this host's share of these rows."""
        store, recordings, starts = self.store, *map(devices.own_rows, (recordings, starts))
        if self.resident:
            return {"first": np.int32(store.offsets[recordings] + starts)}
        return {name: c.cut(recordings, starts, store.span) for name, c in store.columns.items()}

    def rows(self, resident: Arrays, request: Arrays) -> Arrays:
        """Returns, on the devices, each column's requested rows as (rows, its frames, ...)."""
        if not resident:
            return request

        def cut(name: str, first: jax.Array) -> jax.Array:
            values = lax.dynamic_slice_in_dim(
                resident[name], first, self.store.span, allow_negative_indices=False
            )
            return values.reshape(-1, *self.store.columns[name].fill.shape)

        return {name: jax.vmap(functools.partial(cut, name))(request["first"]) for name in resident}

    def cut(self, request: Arrays) -> Arrays:
        """Runs `rows` as a program of its own."""
        return self._jitted_rows(self.resident, request) if self.resident else request

    @functools.cached_property
    def _jitted_rows(self) -> Callable:
        return jax.jit(self.rows)


class Call(NamedTuple):
    """What one call of the train step gets from the host, for one group of replicas."""

    steps: Any  # how many to take
    requests: list[Arrays]  # each stream's, as (the most steps, replicas, rows, ...)


def training_calls(
    streams: Sequence[Stream],
    loaders: Sequence[Loader],
    groups: Sequence[Sequence[int]],
    train_config: TrainConfig,
    devices: Devices,
    *,
    first: int,
    most: int,
) -> Generator[tuple[int, list[Call]]]:
    """Gives the step that each call reaches, and the call of each group of seeds.

    Calls start from step `first`, and take up to `most` steps. Streamed rows come a step at a time.
    """
    count = functools.cache(lambda steps: devices.put(np.int32(steps)))

    def place(steps: int, requests: list[Arrays]) -> Call:
        return Call(count(steps), devices.put(requests, None, "replica", "data"))

    def indices(seeds: Sequence[int], steps: range) -> Call:
        requests = []
        for stream, loader in zip(streams, loaders, strict=True):
            drawn = [[stream.draw(seed, steps[0] + i) for seed in seeds] for i in range(most)]
            recordings, starts = np.moveaxis(np.array(drawn), 2, 0)
            requests.append(loader.request(recordings, starts, devices))
        return place(len(steps), requests)

    if loaders[0].resident:
        yield from in_threads(
            lambda steps: (steps.stop, [indices(seeds, steps) for seeds in groups]),
            train_config.stretches(first, most),
            threads=1,
        )
        return
    from seldjax.data import pipeline  # only here, as Grain is slow to import

    def stacked(*replicas: np.ndarray) -> np.ndarray:
        return np.stack(replicas)[None] if replicas[1:] else replicas[0][None, None]

    def of_group(seeds: Sequence[int]) -> Any:
        steps = train_config.steps
        each = [pipeline.training_batches(streams, s, steps, devices.own_rows) for s in seeds]
        return pipeline.zipped(each).map(lambda rows: place(1, jax.tree.map(stacked, *rows)))

    dataset = pipeline.zipped([of_group(seeds) for seeds in groups])[first:]
    with contextlib.closing(pipeline.prefetched(dataset)) as calls:
        yield from enumerate(calls, first + 1)
