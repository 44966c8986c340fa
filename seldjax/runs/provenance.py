"""What a run learnt from, kept so that nothing is later taken as held out when it was not."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from seldjax.data.cache import Cache
from seldjax.datasets.dataset import Recording
from seldjax.display.phrases import some
from seldjax.errors import UserError
from seldjax.formats.identity import HeardAudio, digest, kind_of
from seldjax.formats.positions import read_array
from seldjax.microphones import TETRAHEDRON, MicArray


@dataclasses.dataclass(frozen=True)
class DataRecord:
    """The contents of `data.json`."""

    name: str
    classes: tuple[str, ...]
    layouts: tuple[str, ...]
    metric: str
    splits: dict[str, dict[str, str]]  # by split and recording, a hash of its audio and labels
    trained_on: tuple[str, ...]  # content ids, those of parent runs and members included
    tuned_on: tuple[str, ...]  # the same, for choosing checkpoints, thresholds and weights
    identity: str = "bytes"  # what the hashes in `splits` know audio by; format 1 does not say
    array: MicArray = TETRAHEDRON

    @classmethod
    def from_plain(cls, plain: Mapping[str, Any]) -> "DataRecord":
        """Makes a record from its saved form."""
        fields: dict[str, Any] = {
            k: tuple(v) if isinstance(v, list) else v for k, v in plain.items()
        }
        fields["array"] = read_array(plain.get("array", TETRAHEDRON.name))
        return cls(**fields)

    def to_plain(self) -> dict[str, Any]:
        """Returns the record's saved form."""
        return vars(self) | {"array": str(self.array)}

    def inheriting(self, others: Iterable["DataRecord"]) -> "DataRecord":
        """Returns a record that also covers what these other runs trained and were tuned on."""
        trained, tuned = set(self.trained_on), set(self.tuned_on)
        for other in others:
            trained.update(other.trained_on)
            tuned.update(other.tuned_on)
        return dataclasses.replace(self, trained_on=(*sorted(trained),), tuned_on=(*sorted(tuned),))

    def refuse_seen(
        self, run: object, split: str, recordings: Sequence[Recording], cache: Cache
    ) -> None:
        """Refuses recordings that the run trained on, or for any split but "val" was tuned on."""
        tuned_on = () if split == "val" else self.tuned_on
        kinds = set(map(kind_of, (*self.trained_on, *tuned_on)))  # a parent's may be older
        ids = list(zip(*(cache.ids(recordings, kind) for kind in kinds), strict=True))
        for verb, seen in [("trained", self.trained_on), ("was tuned", tuned_on)]:
            heard = HeardAudio(seen)
            pairs = zip(recordings, ids, strict=False)
            names = [r.name for r, own in pairs if any(map(heard.overlaps, own))]
            if names:
                raise UserError(
                    f"{run} {verb} on {len(names)} of the {len(recordings)} {split} recordings "
                    f"({some(names)}), so they are not held out. Use recordings it has not seen."
                )

    def knows(self, recordings: Sequence[Recording], cache: Cache) -> bool:
        """Says whether any of these recordings is in the run's own dataset."""
        known = {hashed for split in self.splits.values() for hashed in split.values()}
        return not known.isdisjoint(map(hash_of, recordings, cache.ids(recordings, self.identity)))

    def differences(self, saved: "DataRecord") -> list[str]:
        """Says how this data differs from that of the `saved` record."""
        found = [
            f"{field}: {getattr(saved, field)} then, {getattr(self, field)} now"
            for field in ("classes", "layouts", "array")
            if getattr(self, field) != getattr(saved, field)
        ]
        for split, now in self.splits.items():
            then = saved.splits[split]
            changed = [name for name in now if then.get(name, now[name]) != now[name]]
            kinds = {"new": now.keys() - then, "gone": then.keys() - now, "changed": changed}
            found += [
                f"{split} data: {len(names)} {kind} ({some(sorted(names))})"
                for kind, names in kinds.items()
                if names
            ]
        return found


def hash_of(recording: Recording, ids: Sequence[str]) -> str:
    """Returns a hash of a recording's labels and of its audio, which `ids` stands for."""
    table = recording.frames if recording.spans is None else recording.spans
    columns = () if table is None else dataclasses.astuple(table)
    return digest(tuple(ids), recording.tags, np.asarray(columns, np.float32).tobytes())
