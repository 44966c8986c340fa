"""The devices of a job, as one mesh, whether that is a chip, a host or a pod."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from seldjax.errors import UserError

HOST_BUDGET = 2**30  # a CPU reads a streamed store almost as fast, so it holds only small ones
JOIN_SECONDS = 3600  # a host may still be installing or copying data. XLA's server waits no longer


def join_hosts(coordinator: str | None, processes: int | None, process_id: int | None) -> None:
    """Starts JAX's distributed runtime, which with no `coordinator` detects Cloud TPU or Slurm."""
    if not (coordinator is None) == (processes is None) == (process_id is None):
        raise UserError("Give all of --coordinator, --processes and --process-id, or none.")
    by_hand: dict[str, Any] = {"cluster_detection_method": "deactivate"} if coordinator else {}
    if coordinator and coordinator.startswith(("127.", "localhost:")):
        by_hand["coordinator_bind_address"] = coordinator  # or it listens on every interface
    jax.config.update("jax_enable_preemption_service", False)  # the loop handles signals
    try:
        jax.distributed.initialize(
            coordinator,
            processes,
            process_id,
            initialization_timeout=JOIN_SECONDS,
            heartbeat_timeout_seconds=30,
            **by_hand,
        )
    except ValueError as error:
        raise UserError(
            f"Could not join the other hosts ({error}). Outside Cloud TPU and Slurm, give "
            "--coordinator, --processes and --process-id."
        ) from None


@dataclasses.dataclass(frozen=True)
class Devices:
    """Rows are split over the "data" axis. The "replica" axis lies within each host."""

    devices: tuple[Any, ...]
    replica_axis: int = 1

    @classmethod
    def of(cls, devices: Sequence[Any]) -> "Devices":
        """Orders JAX's devices by host."""
        return cls(tuple(sorted(devices, key=lambda device: (device.process_index, device.id))))

    def spread(self, replicas: int) -> "Devices":
        """Gives replicas devices of their own where it can, since those exchange no gradients."""
        return Devices(self.devices, math.gcd(replicas, len(self.devices) // self.hosts))

    @functools.cached_property
    def mesh(self) -> Mesh:
        """The devices as (replica, data)."""
        return Mesh(np.reshape(self.devices, (-1, self.replica_axis)).T, ("replica", "data"))

    @property
    def data_axis(self) -> int:
        """The number of devices that share a batch."""
        return len(self.devices) // self.replica_axis

    @functools.cached_property
    def hosts(self) -> int:
        """The number of processes."""
        return len({device.process_index for device in self.devices})

    @property
    def host(self) -> int:
        """This process's index."""
        return jax.process_index() if self.hosts > 1 else 0

    @property
    def memory(self) -> int | None:
        """The bytes of one accelerator."""
        return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")

    def has_room(self, nbytes: int) -> bool:
        """Says whether a store of this size may stay on each device."""
        return nbytes <= (self.memory * 0.4 if self.memory else HOST_BUDGET / len(self.devices))

    def sharding(self, *axes: str | None) -> NamedSharding:
        """Returns the sharding that splits an array's leading axes over these axes of the mesh."""
        return NamedSharding(self.mesh, PartitionSpec(*axes))

    def in_use(self) -> AbstractContextManager:
        """Lets what is traced inside find the mesh, as a kernel must that XLA cannot split."""
        return jax.sharding.use_abstract_mesh(self.mesh.abstract_mesh)

    def put(self, tree: Any, *axes: str | None) -> Any:
        """Places arrays of which each host has the whole, or along "data" its own rows."""
        sharding = self.sharding(*axes)
        if self.hosts == 1:
            return jax.device_put(tree, sharding)
        return jax.tree.map(lambda x: jax.make_array_from_process_local_data(sharding, x), tree)

    def own_rows(self, rows: np.ndarray) -> np.ndarray:
        """Returns this host's share of the last axis, repeated to divide over the devices."""
        count = rows.shape[-1]
        order = np.arange(-(-count // self.data_axis) * self.data_axis) % count
        return rows[..., order.reshape(self.hosts, -1)[self.host]]

    def agree(self, *values: int) -> list[int]:
        """Returns the largest of each value over the hosts, all of which must call this."""
        if self.hosts == 1:
            return list(values)
        return multihost_utils.process_allgather(np.asarray(values, np.int32)).max(axis=0).tolist()

    def check_batch(self, batch_size: int) -> None:
        """Refuses a batch that does not divide over the devices."""
        if spare := batch_size % self.data_axis:
            nearest = [batch_size - spare, batch_size - spare + self.data_axis]
            raise UserError(
                f"train.batch_size is {batch_size}, which does not divide over {self.data_axis} "
                f"devices. Use {' or '.join(str(size) for size in nearest if size)}."
            )
