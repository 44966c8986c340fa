"""A stand-in for Zenodo on loopback, and the challenges' archives in miniature.

The parts in `split_zips/` are Info-ZIP's own work: `python -m tests.downloads.zenodo_mock` makes
them again. Those of 2021 have Zip64 records.
"""

import collections
import hashlib
import http.server
import io
import json
import re
import subprocess
import tarfile
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import soundfile

from seldjax.formats.classes import DESED

SPLIT_ZIPS = Path(__file__).with_name("split_zips")
STARSS = [
    f"dev-{split}-{site}/fold{fold}_room{room}_mix00{mix}"
    for split, fold, site, room in [
        ("train", 3, "sony", 21),
        ("train", 3, "tau", 4),
        ("test", 4, "sony", 23),
        ("test", 4, "tau", 2),
    ]
    for mix in (1, 2, 3, 4)
]
TAU = {
    2020: [f"fold{fold}_room1_mix001_ov1" for fold in range(1, 7)],
    2021: [
        f"dev-{split}/fold{fold}_room1_mix001"
        for fold, split in enumerate(["train"] * 4 + ["val", "test"], start=1)
    ],
}


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        number, name = re.fullmatch(
            r"(?:/api)?/records/(\d+)(?:/files/(.*)\?.*)?", self.path
        ).groups()
        server, name = self.server, name or "record"
        start = int(re.fullmatch(r"bytes=(\d+)-", self.headers.get("Range", "bytes=0-"))[1])
        server.requests.append((name, start))
        fault = server.faults[name].pop(0) if server.faults[name] else None
        if int(number) not in server.records or isinstance(fault, int):
            return self.answer(fault or 404, b"", {"Retry-After": "7"})
        if fault == "login page":
            return self.answer(200, b"<html>Sign in</html>")
        files = server.records[int(number)]
        body = json.dumps(record_of(files)).encode() if name == "record" else files[name]
        if fault == "damaged":
            body = body[::-1]
        if fault == "endless":
            return self.answer(200, body * 50, {"Content-Length": None})
        if fault == "wrong range":
            start += 1
        status, headers = 200, {}
        if start and fault != "ignores range":
            headers["Content-Range"] = f"bytes {start}-{len(body) - 1}/{len(body)}"
            status, body = 206, body[start:]
        sent = body[:100_000] if fault == "cut" else body
        return self.answer(status, sent, headers | {"Content-Length": len(body)})

    def answer(self, status, body, headers=()):
        self.send_response(status)
        for key, value in {"Content-Length": len(body), **dict(headers)}.items():
            if value is not None:
                self.send_header(key, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Zenodo(http.server.HTTPServer):
    """Serves `records`, each of bytes by file name. A request uses up one of a file's `faults`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.records, self.faults, self.requests = {}, collections.defaultdict(list), []

    def starts_of(self, name):
        return [start for asked, start in self.requests if asked == name]


def record_of(files):
    listed = [
        {"key": name, "size": len(data), "checksum": f"md5:{hashlib.md5(data).hexdigest()}"}
        for name, data in files.items()
    ]
    return {"files": listed, "metadata": {"license": {"id": "cc-by-nc-4.0"}}}


def write(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


def contents(folder):
    files = filter(Path.is_file, folder.rglob("*"))
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def wav(seed, channels, samples=2400):
    """A short pattern, repeated so that it takes little room in git."""
    pattern = np.random.RandomState(seed).randint(-3000, 3000, (50, channels)).astype(np.int16)
    soundfile.write(
        file := io.BytesIO(), np.resize(pattern, (samples, channels)), 24_000, format="WAV"
    )
    return file.getvalue()


def zipped(files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", method) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return file.getvalue()


def tarred(files):
    """A name may be a `TarInfo`."""
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w:gz") as archive:
        for name, data in files.items():
            info = tarfile.TarInfo(name) if isinstance(name, str) else name
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return file.getvalue()


def audio(folder, names, channels=4, samples=2400):
    return {f"{folder}/{name}.wav": wav(i, channels, samples) for i, name in enumerate(names)}


def labels(folder, names, text):
    return {f"{folder}/{name}.csv": text for name in names}


def tau_audio(year):
    """Sized for three parts of 64 kB in 2020, and two in 2021, as the real ones have."""
    return audio("foa_dev", TAU[year], samples={2020: 3000, 2021: 1500}[year])


def by_folder(**folders):
    return {f"{folder}.zip": zipped(files) for folder, files in folders.items()}


def evaluation_audio(*folders, channels=4):
    return by_folder(**{folder: audio(folder, ["mix001"], channels) for folder in folders})


def tau(year):
    files = by_folder(
        metadata_dev=labels("metadata_dev", TAU[year], "0,1,0,30,10\n"),
        metadata_eval=labels("metadata_eval", ["mix001"], "0,1,0,30,10\n"),
    )
    for part in (SPLIT_ZIPS / str(year)).iterdir():
        files[part.name] = part.read_bytes()
        # No checksum within a zip covers its names.
        files[f"mic_dev{part.suffix}"] = part.read_bytes().replace(b"foa_dev/", b"mic_dev/")
    return files | evaluation_audio("foa_eval", "mic_eval")


def starss(row="0,1,0,30,10,150\n"):
    files = by_folder(
        metadata_dev=labels("metadata_dev", STARSS, row),
        foa_dev=audio("foa_dev", STARSS),
        mic_dev=audio("mic_dev", STARSS),
        video_dev={},
    )
    return files | evaluation_audio("foa_eval", "mic_eval") | {"LICENSE": b"MIT"}


def stereo():
    names = [f"{name}_deg045_start0010" for name in STARSS]
    text = "frame,class,source,azimuth,distance,onscreen\n0,1,0,30,150,1\n"
    files = by_folder(
        metadata_dev=labels("metadata_dev", names, text), stereo_dev=audio("stereo_dev", names, 2)
    )
    return files | evaluation_audio("stereo_eval", channels=2)


def strong_table(names):
    rows = [f"{name}.wav\t0.0\t0.1\t{label}\n" for name, label in zip(names, DESED, strict=False)]
    return f"filename\tonset\toffset\tevent_label\n{''.join(rows)}".encode()


def desed():
    synthetic, numbers = {}, range(10)
    for split in ("train", "validation"):
        place = f"{split}/synthetic21_{split}"
        folder = f"dcase_synth/audio/{place}/soundscapes"
        synthetic |= audio(folder, numbers, 1)
        synthetic |= {f"{folder}/0.jams": "{}", f"{folder}/0.txt": "0.0\t0.1\tDog\n"}
        synthetic[f"dcase_synth/metadata/{place}/soundscapes.tsv"] = strong_table(numbers)
        synthetic[f"dcase_synth/metadata/{place}/durations.tsv"] = (
            "filename\tduration\n0.wav\t0.1\n"
        )
    clip, public = "YU0Cg_t_3TdI_30.000_40.000", ["1Ro0FgMWTUE_120_130", "2Ro0FgMWTUE_0_10"]
    tables = {
        "metadata/train/weak.tsv": f"filename\tevent_labels\n{clip}.wav\tDog\n".encode(),
        "metadata/train/unlabel_in_domain.tsv": f"filename\n{clip}.wav\n".encode(),
        "metadata/validation/validation.tsv": strong_table([clip]),
        "metadata/validation/test_dcase2018.tsv": strong_table([clip]),
        "metadata/validation/._test_dcase2018.tsv": b"\0\5\26\7",
    }
    evaluation = audio("audio/eval/public", public, 2)
    evaluation["metadata/eval/public.tsv"] = strong_table(public)
    return {
        4639776: {"audioset_metadata.tar.gz": tarred(tables)},
        6444477: {"audioset_strong.tsv": strong_table([clip])},
        4560759: {"DESED_public_eval.tar.gz": tarred(evaluation)},
        6026841: {"dcase_synth.zip": zipped(synthetic)},
    }


def all_records():
    return desed() | {
        4064792: tau(2020),
        5476980: tau(2021),
        6600531: starss("0,1,0,30,10\n"),
        7880637: starss(),
        15559774: stereo(),
    }


def make_split_zips():
    for year, flags in [(2020, []), (2021, ["-fz"])]:
        output = SPLIT_ZIPS / str(year) / "foa_dev.zip"
        output.parent.mkdir(exist_ok=True)
        output.unlink(missing_ok=True)
        with tempfile.TemporaryDirectory() as folder:
            write(Path(folder), tau_audio(year))
            command = ["zip", "-qr0", "-s", "64k", *flags, output, "foa_dev"]
            subprocess.run(command, cwd=folder, check=True)


if __name__ == "__main__":
    make_split_zips()
