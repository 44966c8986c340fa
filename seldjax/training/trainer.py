"""The replicas on the devices, and the compiled programs that move them on."""

import contextlib
import functools
from collections.abc import Callable, Generator, Sequence
from typing import Any

import jax
import numpy as np

from seldjax.data.sampling import Stream
from seldjax.errors import UserError, first_line
from seldjax.metrics.report import Report
from seldjax.training import selection
from seldjax.training.config import CANDIDATES, TrainConfig
from seldjax.training.inference import Models
from seldjax.training.loader import Arrays, Call, Loader, training_calls
from seldjax.training.mesh import Devices
from seldjax.training.state import TrainerState, concatenate, in_groups, replicas_in
from seldjax.training.step import make_train_step
from seldjax.training.task import Task


class Trainer:
    """Runs replicas in equal groups: each group under `vmap`, and the groups in turn."""

    def __init__(
        self,
        task: Task,
        train_config: TrainConfig,
        streams: Sequence[Stream],
        state: TrainerState,
        devices: Devices,
        *,
        streamed: bool = False,
    ) -> None:
        self.task, self.train_config, self._streams = task, train_config, streams
        self.step = int(state.train_state.step[0])
        self._residents: list[Arrays] = []
        self._groups: list[TrainerState] = []
        self._place_largest_groups(state, devices, streamed=streamed)
        replicated = self.devices.sharding()
        self._snapshot = jax.jit(
            functools.partial(selection.snapshot, train_config=train_config),
            out_shardings=replicated,
        )
        self._review = jax.jit(
            jax.vmap(functools.partial(selection.review, train_config=train_config)),
            out_shardings=TrainerState(self.devices.sharding("replica"), replicated),  # type: ignore[arg-type]
            donate_argnums=0,
        )
        self._replicate = jax.jit(lambda tree: tree, out_shardings=replicated)

    def _place_largest_groups(
        self, state: TrainerState, devices: Devices, *, streamed: bool
    ) -> None:
        replicas = replicas_in(state)
        most = replicas if self.task.backend.stack_replicas else 1
        for size in (size for size in range(most, 0, -1) if replicas % size == 0):
            self.devices = devices.spread(size)
            try:
                self._place(in_groups(state, size), streamed=streamed)
                if size == 1 or self._fits():
                    return
            except jax.errors.JaxRuntimeError as error:
                # A TPU's compiler refuses what does not fit, where a GPU's only reports its size.
                if "RESOURCE_EXHAUSTED" not in str(error):
                    raise
                if size == 1:
                    raise UserError(
                        f"Training does not fit in the device's memory ({first_line(error)}).\n"
                        "Lower train.batch_size or train.window"
                        f"{'' if streamed else ', or set data.stream=True'}."
                    ) from error
            # Now, or the next try would hold the store twice.
            for array in jax.tree.leaves((self._residents, self._groups)):
                array.delete()

    def _place(self, groups: list[TrainerState], *, streamed: bool) -> None:
        devices, streams = self.devices, self._streams
        devices.check_batch(sum(stream.rows for stream in streams))
        self._seeds = [group.train_state.seed.tolist() for group in groups]
        self._loaders = [Loader.of(stream.store, devices, streamed=streamed) for stream in streams]
        self._residents = [loader.resident for loader in self._loaders]
        # Copied, since a CPU may otherwise donate memory that the caller still holds.
        self._groups = [
            TrainerState(devices.put(group.train_state, "replica"), devices.put(group.selection))
            for group in jax.tree.map(np.copy, groups)
        ]
        step = make_train_step(self.task, self.train_config, streams, self._loaders, devices)
        with contextlib.closing(self._calls(0)) as calls:
            _, (call, *_) = next(calls)
        self.compiled = step.lower(self._groups[0].train_state, call, self._residents).compile()

    def _fits(self) -> bool:
        needs, memory = self.compiled.memory_analysis(), self.devices.memory
        return not memory or needs.temp_size_in_bytes + needs.argument_size_in_bytes < 0.8 * memory

    def _calls(self, first: int) -> Generator[tuple[int, list[Call]]]:
        shared = (self._streams, self._loaders, self._seeds, self.train_config, self.devices)
        return training_calls(*shared, first=first, most=self.task.backend.steps_per_call)

    def steps(self) -> Generator[list[dict[str, jax.Array]]]:
        """Starts the remaining steps, a few at a time. Gives each group's last measurements."""
        for step, calls in self._calls(self.step):
            measurements = []
            for i, (group, call) in enumerate(zip(self._groups, calls, strict=True)):
                train_state, measured = self.compiled(group.train_state, call, self._residents)
                self._groups[i] = group._replace(train_state=train_state)
                measurements.append(measured)
            self.step = step
            yield measurements

    def snapshot(self) -> None:
        """Makes the current weights the candidates."""
        for i, (train_state, chosen) in enumerate(self._groups):
            candidates, step = self._snapshot(train_state)
            self._groups[i] = TrainerState(
                train_state, chosen._replace(candidates=candidates, candidate_step=step)
            )

    def validate(self, validation: selection.Validation | None) -> Callable[[], list[Report]]:
        """Starts scoring the candidates. Returns what reviews them, giving each replica's report.

        With nothing to validate on, the latest weights always count as the best.
        """
        kinds, step = len(CANDIDATES[self.train_config.keep]), self.step
        stacks = [
            Models(chosen.candidates[kind], self._replicate(train_state.scaler))
            for kind in range(kinds)
            for train_state, chosen in self._groups
        ]
        wait = validation.start(stacks) if validation else None

        def review() -> list[Report]:
            reports = wait() if wait else []
            scores = [self.task.validation_score(report) for report in reports]
            scores = scores or [float(step)] * kinds * sum(map(len, self._seeds))
            by_group = (
                np.asarray(scores, np.float32)
                .reshape(kinds, len(self._groups), -1)
                .transpose(1, 2, 0)
            )
            for i, group in enumerate(self._groups):
                self._groups[i] = self._review(group, self.devices.put(by_group[i]))
            replicas = len(reports) // kinds
            return [
                max(reports[r::replicas], key=self.task.validation_score) for r in range(replicas)
            ]

        return review

    def state(self) -> TrainerState:
        """Copies all replicas to the host."""
        groups: Any = self._groups
        if self.devices.replica_axis > 1:
            groups = self._replicate(groups)
        return concatenate(jax.device_get(groups))
