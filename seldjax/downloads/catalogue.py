"""The datasets that `download` knows, and the archives that each is made of."""

from typing import NamedTuple

from seldjax.errors import require


class Archive(NamedTuple):
    """Names a zip with any `.z01` parts, a `.tar.gz` or a plain file, in a Zenodo record."""

    record: int
    name: str
    fills: str = ""  # the folder that it has to itself
    into: str = ""  # where it is unpacked, if not at the dataset's root
    format: str | None = None  # "foa" or "mic", where a dataset has both
    is_eval_set: bool = False


class Source(NamedTuple):
    """Describes a dataset as it is published."""

    title: str
    config: str  # that trains on it
    archives: tuple[Archive, ...]
    note: str = ""

    def choose(self, format: str | None, eval_set: bool) -> list[Archive]:
        """Returns the archives of a format, or of all, with or without the evaluation set."""
        require(
            format in (None, "foa", "mic", "both"), f"--format is {format!r}. Use foa, mic or both."
        )
        require(
            format is None or any(archive.format for archive in self.archives),
            f"{self.title} comes in one format. Leave --format out.",
        )
        return [
            archive
            for archive in self.archives
            if (format in (None, "both") or archive.format in (None, format))
            and (eval_set or not archive.is_eval_set)
        ]


def _seld(title: str, record: int, folders: str, config: str = "seld") -> Source:
    """Each zip of the SELD challenges holds one folder, and is named after it."""
    archives = []
    for folder in folders.split():
        kind, part = folder.split("_")
        format = kind if kind in ("foa", "mic") else None
        archives.append(
            Archive(record, f"{folder}.zip", folder, format=format, is_eval_set=part == "eval")
        )
    return Source(title, config, tuple(archives))


_FOA_AND_MIC = "metadata_dev foa_dev mic_dev foa_eval mic_eval"
_DESED = Source(
    "DESED",
    "sed",
    (
        Archive(4639776, "audioset_metadata.tar.gz"),
        Archive(6444477, "audioset_strong.tsv", into="metadata/train"),
        Archive(4560759, "DESED_public_eval.tar.gz", "audio/eval/public"),
        Archive(6026841, "dcase_synth.zip", "dcase_synth"),
    ),
    "DESED's real training and validation clips are on YouTube, and are not downloaded: only "
    "their tables are.\nWithout them, train learns from the synthetic clips alone and tests on the "
    "public evaluation set, so its scores are not those of the papers. The tools at "
    "https://github.com/turpaultn/DESED can add them to this folder.",
)
SOURCES = {
    "tau-nigens-2020": _seld("TAU-NIGENS 2020", 4064792, f"{_FOA_AND_MIC} metadata_eval"),
    "tau-nigens-2021": _seld("TAU-NIGENS 2021", 5476980, f"{_FOA_AND_MIC} metadata_eval"),
    "starss22": _seld("STARSS22", 6600531, _FOA_AND_MIC),
    "starss23": _seld("STARSS23", 7880637, _FOA_AND_MIC),
    # Its metric needs distances, which our recipes predict and the paper's does not.
    "dcase2025-stereo": _seld(
        "DCASE 2025 stereo", 15559774, "metadata_dev stereo_dev stereo_eval", "seld:medium"
    ),
    "desed": _DESED,
}

# By record and file, as soundata lists them. For other files the record's own word is taken.
KNOWN_MD5 = {
    (4064792, "foa_dev.z01"): "86acab46854a57f5ba3e5b80a19c01b5",
    (4064792, "foa_dev.z02"): "363c8c159be003271c05a71a57b2ced4",
    (4064792, "foa_dev.zip"): "6aad48e7346884b3929245e7553fd97d",
    (4064792, "mic_dev.z01"): "3a2b0986d2a302498cd874d584d17689",
    (4064792, "mic_dev.z02"): "92f715cb74406d5556bce0fdf27f54e4",
    (4064792, "mic_dev.zip"): "9174daca52f393425120308ab5c14477",
    (4064792, "metadata_dev.zip"): "979f5551e987ed247404b80a2f1c3db1",
    (4064792, "foa_eval.zip"): "24c6ce2441df242d4e3b61e9bb27d0d7",
    (4064792, "mic_eval.zip"): "bca79b5f71b46e4cb191c54a611348a4",
    (4064792, "metadata_eval.zip"): "f3584166d9a63b43c1e301b6fb722293",
    (5476980, "foa_dev.z01"): "270a94dc5cd183ea6532c5a3f6e9036c",
    (5476980, "foa_dev.zip"): "80648b5f64b1b4a824084560f1334f54",
    (5476980, "mic_dev.z01"): "536a5ba37b0c39f54044932b75acb774",
    (5476980, "mic_dev.zip"): "a5131297547431160b732a3481626c2d",
    (5476980, "metadata_dev.zip"): "cd8cd8b4dc9a3e3df91ac55c1ccf73b7",
    (5476980, "foa_eval.zip"): "591f8d2b500a671ae34822b4ff1e0889",
    (5476980, "mic_eval.zip"): "3248aef229ab4e0e0603d7c2269f4f97",
    (5476980, "metadata_eval.zip"): "11c021253c8b55fd74083bd0a35c2ee4",
}
