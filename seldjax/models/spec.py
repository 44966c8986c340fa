"""The settings of a network: `config.model`."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

from seldjax.models.blocks import BLOCKS
from seldjax.models.conformer import Conformer
from seldjax.models.gru import BiGru
from seldjax.models.heads import HEADS
from seldjax.settings import BELOW_ONE, OPTIONS, SWITCH, TEXT, count, each, odd, one_of, setting

TEMPORAL: dict[str, Callable] = {
    "conformer": Conformer,
    "gru": BiGru,
    "gru_product": functools.partial(BiGru, multiply=True),
}
_SIZES = each(count(1, 8192))


@dataclasses.dataclass(frozen=True)
class ModelSpec:
    """The fields from `block` to `dropout` describe our own network, and the rest any network."""

    network: str = setting(
        "crnn", TEXT, "A registered network. Ours is convolutional blocks, then a temporal module"
    )
    options: dict[str, Any] = setting({}, OPTIONS, "The options of your own network")
    time_pools: tuple[int, ...] = setting(
        (5, 1, 1),
        _SIZES,
        "Each block's pooling of time. Their product is any network's `time_pool`",
    )
    block: str = setting(
        "cnn",
        one_of(BLOCKS),
        "`cnn` is convolution, ReLU, norm and max pooling, and `seldnet` has the norm before the "
        "ReLU. `residual` is the SED paper's, `glu` the SED baseline's, and `dynamic` is `glu` "
        "with frequency-dynamic convolution",
    )
    channels: tuple[int, ...] = setting((64, 128, 256), _SIZES, "Each block's channels")
    bin_pools: tuple[int, ...] = setting((4, 4, 2), _SIZES, "Each block's pooling of bins")
    kernels: tuple[int, ...] = setting(
        (3,), each(odd(15)), "A residual block has a branch for each size", task="sed"
    )
    temporal: str = setting(
        "conformer",
        one_of(TEMPORAL),
        "`gru_product` multiplies the two directions, as SELDnet does",
    )
    width: int = setting(512, count(2, 8192), "The temporal module's width")
    layers: int = setting(2, count(1, 64), "The temporal module's layers")
    attention_heads: int = setting(8, count(1, 64), "The Conformer's heads")
    conv_kernel: int = setting(31, odd(255), "The frames in the Conformer's convolution")
    expansion: int = setting(
        4, count(1, 64), "How much wider the Conformer's feed-forward layers are"
    )
    dropout: float = setting(0.1, BELOW_ONE, "The share of values dropped in training", sweep=True)
    head: str = setting(
        "accdoa",
        one_of(HEADS),
        "The first two are SELD's, and the others are SED's ways of pooling frames",
    )
    dense: tuple[int, ...] = setting(
        (), each(count(1, 8192), length=range(65)), "Linear layers before the output", task="seld"
    )
    tracks: int = setting(
        1,
        count(1, 3),
        "The vectors that each class has in a frame. 3 finds several sources of one class, as "
        "multi-ACCDOA does. With 1, the last label row of a class in a frame wins",
        task="seld",
    )
    distance: bool = setting(
        False, SWITCH, "Also predicts metres, and scores with `dcase2024`", task="seld"
    )
    prior: float = setting(
        0.0,
        BELOW_ONE,
        "The probability that the outputs start at. 0 leaves them at a half",
        task="sed",
    )

    @property
    def time_pool(self) -> int:
        """The input frames in each output frame."""
        return math.prod(self.time_pools)
