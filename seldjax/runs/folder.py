"""The files of a run, on a disk or in a bucket. `docs/runs.md` describes the format."""

import dataclasses
import json
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from etils import epath
from ml_collections import ConfigDict

from seldjax.configs import from_plain
from seldjax.errors import UserError
from seldjax.formats.buckets import configure_gcsfs, in_bucket, reaching
from seldjax.formats.files import replacing
from seldjax.parts import PartRecord

FORMAT_VERSION = 2
CONFIG, DATA, DECODER, ENSEMBLE = "config.json", "data.json", "decoder.json", "ensemble.json"
HISTORY, METRICS, CHECKPOINTS, PLAN = "history.jsonl", "metrics.json", "checkpoints", "plan.json"
PICTURES = ("curves.png", "scores.png", "psd_roc.png", "example.png")
Value = TypeVar("Value")


def json_text(value: Any) -> str:
    """Returns plain data as a run's files hold it."""
    return json.dumps(value, indent=1) + "\n"


@dataclasses.dataclass(frozen=True)
class RunFolder:
    """Reads and writes a run's files, with a clear error for each that is damaged."""

    path: epath.Path

    @classmethod
    def at(cls, workdir: str | os.PathLike) -> "RunFolder":
        """Takes a user's path, or a gs:// address."""
        text = os.fspath(workdir)
        if not text or ("://" in text and not in_bucket(text)):
            raise UserError(f"--workdir is {text!r}. Give a folder, or gs://BUCKET/FOLDER.")
        if in_bucket(text):
            configure_gcsfs()
        # Orbax needs absolute paths, and pathlib would mangle a bucket's.
        return cls(epath.Path(text if "://" in text else Path(text).expanduser().resolve()))

    def __str__(self) -> str:
        return str(self.path)

    @property
    def is_local(self) -> bool:
        """Whether the folder is on a disk, rather than in a bucket."""
        return not in_bucket(self.path)

    @property
    def checkpoints(self) -> epath.Path:
        """The folder of the checkpoints."""
        return self.path / CHECKPOINTS

    def has(self, name: str) -> bool:
        """Says whether the run has this file."""
        with reaching(self.path):
            return (self.path / name).exists()

    def write(self, name: str, content: bytes) -> None:
        """Writes a file whole or not at all, as every write in a bucket is."""
        if self.is_local:
            with replacing(Path(self.path / name)) as partial:
                partial.write_bytes(content)
        else:
            with reaching(self.path):
                (self.path / name).write_bytes(content)

    def write_json(self, name: str, value: Any) -> None:
        """Writes plain data."""
        self.write(name, json_text(value).encode())

    def read(self, name: str, parse: Callable[[str], Value]) -> Value:
        """Returns what `parse` makes of a file's text."""
        try:
            return parse((self.path / name).read_text())
        except UserError as error:
            raise UserError(f"{self.path / name}: {error}") from None
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            raise UserError(
                f"{self.path / name} is missing or damaged ({error}). Restore it from a copy."
            ) from error

    def read_json(self, name: str, parse: Callable[[Any], Any] = lambda plain: plain) -> Any:
        """Returns what `parse` makes of a JSON file's data."""
        return self.read(name, lambda text: parse(json.loads(text)))

    def write_config(self, config: ConfigDict, parts: Sequence[PartRecord]) -> None:
        """Writes the settings, and the name and version of each registered part."""
        plain = {"config": config.to_dict(), "parts": [part._asdict() for part in parts]}
        self.write_json(CONFIG, {"format_version": FORMAT_VERSION, **plain})

    def read_parts(self) -> list[PartRecord]:
        """Reads the parts that the run was trained with. Format 1 lists none."""
        return self.read_json(
            CONFIG, lambda plain: [PartRecord(**p) for p in plain.get("parts", ())]
        )

    def read_config(self) -> ConfigDict:
        """Reads the run's settings. Fields that are newer than the run have their defaults."""
        if not self.has(CONFIG):
            raise UserError(f"{self} is not a run: it has no {CONFIG}. Give train's --workdir.")

        def parse(plain: dict) -> ConfigDict:
            if (version := plain["format_version"]) > FORMAT_VERSION:
                raise UserError(
                    f"the run has format {version}, newer than the format {FORMAT_VERSION} that "
                    "this seldjax reads. Upgrade seldjax."
                )
            return from_plain(plain["config"])

        return self.read_json(CONFIG, parse)

    def refuse_unfinished(self) -> None:
        """Refuses a folder that is no run, or whose run has not been scored yet."""
        self.read_config()
        if not self.has(METRICS):
            raise UserError(f"{self} has not finished. Run its command again first.")

    def refuse_foreign_files(self) -> None:
        """Refuses a folder in which a new run would overwrite what something else left."""
        with reaching(self.path):
            if self.path.exists() and not self.path.is_dir():
                raise UserError(f"--workdir {self} is a file. Choose a folder.")
        for name in (DATA, DECODER, ENSEMBLE, HISTORY, METRICS, CHECKPOINTS, PLAN, *PICTURES):
            if self.has(name) and not self.has(CONFIG):
                raise UserError(f"{self} holds {name}, but is not a run. Choose another --workdir.")
