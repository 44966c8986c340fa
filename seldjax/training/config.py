"""The trainer's settings, `config.train`, and its schedules."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import optax

from seldjax.settings import (
    AMOUNT,
    BELOW_ONE,
    OPTIONS,
    POSITIVE,
    SHARE,
    SWITCH,
    TEXT,
    between,
    count,
    each,
    one_of,
    setting,
)

CANDIDATES = {"model": ("weights",), "ema": ("ema",), "better": ("weights", "ema")}


@dataclasses.dataclass(frozen=True)
class TrainConfig:
    """The trainer gets one whose `steps` and `epoch_steps` have been worked out from the data."""

    epochs: int = setting(400, count(), "The length of training")
    steps: int = setting(None, count(), "Replaces `epochs`. The ramp and the cosine stretch to it")
    epoch_passes: int = setting(
        1, count(), "An epoch's passes over the shortest stream. Validation follows each epoch"
    )
    epoch_steps: int = setting(None, count(), "Replaces `epoch_passes`")
    batch_size: int = setting(256, count(1, 2**16), "The rows of a batch, over all devices")
    window: int = setting(60, count(1, 10_000), "The label frames in each row")
    shares: tuple[float, ...] = setting(
        (1, 1, 2),
        each(AMOUNT, length=range(3, 4)),
        "A batch's strong, weak and unlabeled clips. An absent kind's rows go to the others",
        task="sed",
    )
    repeat: bool = setting(
        False,
        SWITCH,
        "A recording that is shorter than the window starts again, instead of being padded",
    )
    event_share: float = setting(
        0.0, SHARE, "The largest share of windows that is drawn around rare events"
    )
    event_gap: int = setting(
        0,
        count(0, 100),
        "The frames that targets keep free between two events of a class, so that the network "
        "learns to part them",
        task="sed",
    )
    replicas: int = setting(
        1,
        count(1, 256),
        "Trains the seeds `seed`, `seed` + 1, ... together",
    )
    optimiser: str = setting("adam", TEXT, "`adam`, `muon_adam` or a registered optimiser")
    options: dict[str, Any] = setting({}, OPTIONS, "Its options, such as `b2` of `optax.adam`")
    learning_rate: float = setting(1e-3, POSITIVE, "The highest learning rate", sweep=True)
    weight_decay: float = setting(
        0.0, AMOUNT, "Decoupled decay, as in AdamW, of the parameters named `kernel`", sweep=True
    )
    clip_norm: float = setting(
        0.0, AMOUNT, "The largest global norm of the gradients. 0 is no limit", sweep=True
    )
    schedule: str = setting(
        "plateau",
        one_of(["plateau", "ramp", "cosine"]),
        "The learning rate's. With no validation split, `plateau` becomes `cosine`",
    )
    warmup: float = setting(
        0.0, SHARE, "The share of the steps in which the rate rises, and SED's consistency loss"
    )
    plateau_epochs: int = setting(
        10,
        count(),
        "The rate is cut after this many epochs with no better validation score. Passes of under "
        "100 steps are counted in 100s of steps",
    )
    plateau_factor: float = setting(0.316, SHARE, "What the rate is then multiplied by")
    stop_epochs: int = setting(
        0, count(0), "A replica stops after this many such epochs. At 0 none does"
    )
    ema_decay: float = setting(
        0.0,
        BELOW_ONE,
        "The decay of the weights' moving average, which is SED's teacher",
        sweep=True,
    )
    keep: str = setting(
        "model",
        one_of(CANDIDATES),
        "Validation chooses from the weights, their moving average, or both",
    )
    init_from: str | None = setting(None, TEXT, "A run whose weights to start from")
    checkpoint_seconds: float = setting(300.0, between(0, math.inf), "The time between checkpoints")

    @property
    def log_steps(self) -> int:
        """The steps between two rows of the history."""
        return min(max(self.steps // 100, 1), 50)

    def logs_at(self, step: int) -> bool:
        """Says whether the history has a row for `step`, as it has at the end of each epoch."""
        return step == self.steps or step % self.log_steps == 0 or step % self.epoch_steps == 0

    def stretches(self, first: int, most: int) -> Iterator[range]:
        """Cuts the steps from `first` on into stretches of up to `most`, ending at logged steps."""
        while first < self.steps:
            stop = next(filter(self.logs_at, range(first + 1, first + most)), first + most)
            yield range(first, stop)
            first = stop

    def _warmed(self, step: jax.Array) -> Any:
        return optax.linear_schedule(0.0, 1.0, max(self.warmup * self.steps, 1))(step + 1)  # type: ignore[arg-type]

    def sigmoid_rampup(self, step: jax.Array) -> jax.Array:
        """Returns the mean teacher's exp(-5 (1 - t)^2), as t rises to 1 over the warm-up."""
        return jnp.exp(-5 * (1 - self._warmed(step)) ** 2)

    def rate(self, step: jax.Array) -> jax.Array:
        """Returns the learning rate at a step, before the plateau rule."""
        if self.schedule == "ramp":
            return self.learning_rate * self.sigmoid_rampup(step)
        decay = (
            optax.cosine_decay_schedule(1.0, self.steps)(step) if self.schedule == "cosine" else 1
        )
        return self.learning_rate * self._warmed(step) * decay
