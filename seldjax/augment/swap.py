"""Audio channel swapping (ACS, Wang et al. 2021), on features, derived from the geometry."""

import dataclasses
import functools

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from seldjax.errors import UserError
from seldjax.features.arrays import DEFAULT
from seldjax.features.spec import FeatureSpec
from seldjax.microphones import MicArray
from seldjax.ops.backend import Backend


def _block_diagonal(*blocks: np.ndarray) -> np.ndarray:
    """As SciPy's, whose import would add a tenth to the start of `predict`."""
    ends = np.cumsum([len(block) for block in blocks])
    padded = (
        np.pad(b, [(0, 0), (end - len(b), ends[-1] - end)])
        for b, end in zip(blocks, ends, strict=True)
    )
    return np.concatenate([*padded])


def _swap_of_maps(symmetry: np.ndarray, microphone: MicArray, kinds: list[str]) -> np.ndarray:
    """The (maps, maps) matrix that swaps one layout's maps, which are of these `kinds`."""
    channels = abs(np.asarray(microphone.channel_swap(symmetry)))  # a level has no sign
    first, second = np.transpose(microphone.pairs)
    # A pair whose microphones change places gets -1, which stands for reversed lags.
    pairs = channels[first][:, first] * channels[second][:, second]
    pairs -= channels[first][:, second] * channels[second][:, first]
    of_kind = {"mel": channels, "intensity": symmetry, "gcc": pairs, "phase": channels}
    return _block_diagonal(*(of_kind[kind] for kind in dict.fromkeys(kinds)))


@dataclasses.dataclass(frozen=True, eq=False)
class ChannelSwaps:
    """The ways to turn or mirror a scene by swapping channels. The first is the identity.

    A frame of features becomes `frame @ straight.T + frame[::-1] @ flipped.T`.
    """

    directions: np.ndarray  # (swaps, 3, 3)
    straight: np.ndarray  # (swaps, maps, maps)
    flipped: np.ndarray
    mels: int

    def __len__(self) -> int:
        return len(self.directions)

    def features(self, features: jax.Array, which: jax.Array, backend: Backend) -> jax.Array:
        """Applies swap `which[row]` to each row of (batch, frames, stored bins, maps).

        Returns float32 (batch, frames, mels, maps).
        """
        chex.assert_shape(features, (len(which), None, None, self.straight.shape[-1]))
        if self.flipped.any() and features.shape[2] != self.mels + 1:
            raise UserError(
                f"A swap reverses GCC-PHAT's lags, so it needs the {self.mels + 1} bins that "
                f"gcc_phat gives, but these features have {features.shape[2]}."
            )
        if backend.swap_by_gather:
            return self._gather(features, which)
        features = features.astype(jnp.float32)
        products = [
            jnp.einsum(
                "btfi,boi->btfo", x[:, :, : self.mels], jnp.asarray(m)[which], precision="highest"
            )
            for x, m in [(features, self.straight), (features[:, :, ::-1], self.flipped)]
            if m.any()
        ]
        return functools.reduce(jnp.add, products)

    def _gather(self, features: jax.Array, which: jax.Array) -> jax.Array:
        """The matrices have one entry in a row, so each output is one input, perhaps negated."""
        batch, frames, bins, maps = features.shape
        both = self.straight + self.flipped
        row = np.arange(self.mels)[:, None]
        source = np.where(self.flipped.sum(axis=2)[:, None], bins - 1 - row, row) * maps
        source = (source + abs(both).argmax(axis=2)[:, None]).reshape(len(self), -1)
        picked = jnp.take_along_axis(
            features.reshape(batch, frames, -1),
            jnp.asarray(source)[which][:, None],
            axis=2,
            mode="promise_in_bounds",
            wrap_negative_indices=False,
        )
        signs = jnp.asarray(both.sum(axis=2))[which][:, None, None]
        return picked.reshape(batch, frames, self.mels, maps) * signs

    def vectors(self, vectors: jax.Array, which: jax.Array, *, undo: bool = False) -> jax.Array:
        """Moves the x, y, z that lead the last axis of (batch, ..., values)."""
        matrices = jnp.asarray(self.directions)[which]
        subscripts = "b...o,boi->b...i" if undo else "b...i,boi->b...o"
        moved = jnp.einsum(subscripts, vectors[..., :3], matrices, precision="highest")
        return jnp.concatenate([moved, vectors[..., 3:]], axis=-1)

    def average_moments(self, mean: np.ndarray, square: np.ndarray) -> tuple[np.ndarray, ...]:
        """Returns (mels, maps) moments over all swaps, from (stored bins, maps) ones of none."""
        return tuple(
            (x @ straight.mean(axis=0).T + x[::-1] @ self.flipped.mean(axis=0).T)[: self.mels]
            for x, straight in [(mean, self.straight), (square, abs(self.straight))]
        )


@functools.cache
def swaps_of(spec: FeatureSpec) -> ChannelSwaps:
    """Returns the swaps that the microphones allow. Added maps stay as they are."""
    directions = min((each.symmetries for each in spec.microphones.values()), key=len)

    def of_maps(symmetry: np.ndarray) -> np.ndarray:
        own = (_swap_of_maps(symmetry, m, spec.kinds_of(n)) for n, m in spec.microphones.items())
        return _block_diagonal(*own, np.eye(spec.maps - spec.own_maps))

    maps = np.asarray([of_maps(symmetry) for symmetry in directions], np.float32)
    flipped = np.asarray((maps < 0) & spec.maps_of("gcc")[:, None], np.float32)
    return ChannelSwaps(np.asarray(directions, np.float32), maps + flipped, flipped, spec.mels)


def swap_channels(
    features: jax.Array, labels: jax.Array, which: ArrayLike, spec: FeatureSpec = DEFAULT
) -> tuple[jax.Array, jax.Array]:
    """Turns or mirrors scenes as swapping their channels would (ACS, Wang et al. 2021).

    `features` is (batch, frames, bins, maps) before standardisation, and x, y, z lead the last axis
    of `labels`. `which` numbers the swap of each row, or of all: from 0 to 15 for FOA, and to 7
    with the tetrahedron. Larger numbers wrap around.
    """
    swaps = swaps_of(spec)
    which = jnp.broadcast_to(which, len(features)) % len(swaps)
    return swaps.features(features, which, Backend()), swaps.vectors(labels, which)
