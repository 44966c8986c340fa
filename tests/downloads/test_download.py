"""The `download` command, against a server on loopback."""

import os
import shutil
import subprocess
import sys
import threading
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pytest

import seldjax
from seldjax.commands import flags
from seldjax.display import progress
from seldjax.downloads import catalogue, transfer, zenodo
from seldjax.downloads.destination import Destination
from seldjax.errors import UserError
from seldjax.main import main
from tests.downloads import zenodo_mock as mock
from tests.downloads.zenodo_mock import contents

STARSS23 = 7880637
LABELS = f"metadata_dev/{mock.STARSS[0]}.csv"


@pytest.fixture(scope="module")
def records():
    return mock.all_records()


@pytest.fixture(autouse=True)
def server(records, monkeypatch):
    with mock.Zenodo() as server:
        server.records = {number: dict(files) for number, files in records.items()}
        monkeypatch.setenv("SELDJAX_ZENODO_URL", server.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(zenodo, "KNOWN_MD5", {})
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    """The seconds that a download would have waited."""
    monkeypatch.setattr(transfer, "time", SimpleNamespace(sleep=(pauses := []).append))
    return pauses


@pytest.fixture
def root(tmp_path):
    return tmp_path / "data"


@pytest.fixture
def download(root, capsys):
    """Runs the command line. Gives stdout, or on a refusal the message of a line or two."""

    def run(name="starss23", *words, code=0):
        result = main(["download", name, "--output", str(root), *words])
        out, error = capsys.readouterr()
        assert result == code, error
        message = error.partition("seldjax: ")[2]
        assert message.count("\n") <= 2
        return message if code else out

    return run


@pytest.fixture
def long_audio(server):
    """Makes foa_dev.zip long enough to be cut several times, and gives its files."""
    files = mock.audio("foa_dev", mock.STARSS, samples=6000)
    server.records[STARSS23]["foa_dev.zip"] = mock.zipped(files, zipfile.ZIP_STORED)
    return files


def opened(root, task="seld"):
    """The dataset, as `train` finds it."""
    return seldjax.find_dataset(seldjax.get_config(task, {"data.root": str(root)}))


def visible(root):
    return sorted(path.name for path in root.glob("[!.]*"))


@pytest.mark.parametrize(
    ("name", "title", "layouts", "sizes"),
    [
        ("tau-nigens-2020", "TAU-NIGENS 2020", ("foa", "mic"), (6, 1)),
        ("tau-nigens-2021", "TAU-NIGENS 2021", ("foa", "mic"), (6, 1)),
        ("starss22", "STARSS22/23", ("foa", "mic"), (16, 8)),
        ("starss23", "STARSS22/23", ("foa", "mic"), (16, 8)),
        ("dcase2025-stereo", "DCASE 2025 stereo", ("mic",), (16, 8)),
    ],
)
def test_train_reads_each_seld_dataset(name, title, layouts, sizes, download, root):
    advice = flags.parse(download(name).splitlines()[-1].split()[1:])
    config = seldjax.get_config(advice.config, advice.overrides)
    assert (config.task, config.data.root) == ("seld", str(root))
    assert all(folder.endswith("_dev") and "video" not in folder for folder in visible(root))
    assert sorted(contents(root / ".seldjax/download").keys() - {"lock"}) == ["journal.json"]
    dataset = opened(root)
    _, val, test = counts = [len(split.recordings) for split in dataset.splits.values()]
    assert (dataset.name, dataset.layouts, (sum(counts), test)) == (title, layouts, sizes)
    assert val

    download(name, "--eval-set")
    assert any(folder.endswith("_eval") for folder in visible(root))
    assert [len(split.recordings) for split in opened(root).splits.values()] == counts


def test_desed_trains_on_synthetic_clips_and_tests_on_real_ones(download, root):
    assert "real training and validation clips are on YouTube" in download("desed")
    dataset = opened(root, "sed")
    sources = [{r.source for r in split.recordings} for split in dataset.splits.values()]
    assert dataset.name == "DESED"
    assert sources == [{"synthetic21_train"}, {"synthetic21_validation"}, {"public"}]
    notes = " ".join(dataset.notes)
    assert "the public evaluation set is the test split" in notes
    for table in ("train/weak", "train/audioset_strong", "validation/validation"):
        assert f"metadata/{table}.tsv is left out: there is no audio" in notes


def test_sizes_and_licence_come_first_and_then_progress(server, root, monkeypatch, capsys):
    server.records[STARSS23]["foa_dev.zip"] = mock.zipped({"foa_dev/a": bytes(2_500_000)}, 0)
    main(["download", "starss23", "--output", str(root), "--dry-run"])
    announcement = capsys.readouterr().out
    assert "licence: cc-by-nc-4.0" in announcement
    assert "foa_dev.zip: 2.5 MB" in announcement
    assert (server.requests, root.exists()) == ([("record", 0)], False)

    monkeypatch.setattr(progress, "LINE_SECONDS", -1)
    assert seldjax.download("starss23", root) == root
    out, error = capsys.readouterr()
    assert out.startswith(announcement)
    for step in ("downloading", "checking", "unpacking"):
        assert f"{step} foa_dev.zip, MB 3/3" in error


def test_one_format_and_later_the_other(download, server, root):
    download("tau-nigens-2021", "--format", "mic")
    assert opened(root).layouts == ("mic",)
    server.requests.clear()
    download("tau-nigens-2021", "--format", "foa")
    assert [name for name, _ in server.requests] == ["record", "foa_dev.z01", "foa_dev.zip"]
    assert opened(root).layouts == ("foa", "mic")


def test_again_it_asks_for_nothing_and_restores_only_what_is_gone(download, server, root):
    download()
    (root / LABELS).write_text("edited")
    (root / "metadata_dev/mine.txt").write_text("mine")
    before = contents(root)
    server.requests.clear()
    download()
    assert server.requests == []

    (root / (gone := f"metadata_dev/{mock.STARSS[1]}.csv")).unlink()
    said = download()
    assert f"to restore {gone}" in said
    assert f"differ: {LABELS}." in said
    assert [name for name, _ in server.requests] == ["record", "metadata_dev.zip"]
    assert contents(root) == before


def test_desed_joins_what_the_youtube_tools_wrote(download, root):
    mine = {"metadata/train/weak.tsv": b"my own", "audio/train/weak/a.wav": b"a clip"}
    mock.write(root, mine)
    assert "differ: metadata/train/weak.tsv." in download("desed")
    assert mine.items() <= contents(root).items()
    assert (root / "metadata/train/unlabel_in_domain.tsv").exists()


def test_it_never_writes_through_a_link(download, root, tmp_path):
    for folder in (root, tmp_path / "elsewhere"):
        folder.mkdir()
    (root / "audio").symlink_to(tmp_path / "elsewhere")
    assert "audio is a file or a link" in download("desed", code=2)
    assert contents(tmp_path / "elsewhere") == {}
    assert visible(root) == ["audio"]
    (root / "audio").unlink()
    download("desed")
    assert opened(root, "sed").name == "DESED"


def test_datasets_are_never_mixed(download, root):
    download("starss22")
    assert "holds a download of starss22" in download("starss23", code=2)
    shutil.rmtree(root / ".seldjax")  # as if it were unpacked by hand
    before = contents(root)
    assert "metadata_dev holds files that download did not write" in download("starss23", code=2)
    assert contents(root) == before


def test_cut_connections_carry_on_for_as_long_as_bytes_arrive(download, server, root, long_audio):
    cuts = len(transfer.PAUSES) + 2
    server.faults["foa_dev.zip"] = ["cut"] * cuts
    download()
    starts = server.starts_of("foa_dev.zip")
    assert starts == sorted(set(starts))
    assert len(starts) == cuts + 1
    assert long_audio.items() <= contents(root).items()


@pytest.mark.parametrize("fault", ["ignores range", "wrong range", "login page"])
def test_a_server_that_does_not_send_the_rest(fault, download, server, root, long_audio):
    server.faults["foa_dev.zip"] = ["cut", fault]
    download()
    assert all(server.starts_of("foa_dev.zip")[1:])
    assert long_audio.items() <= contents(root).items()


def test_the_next_run_carries_on_after_an_outage(download, server, root, long_audio, pauses):
    server.faults["foa_dev.zip"] = ["cut", 429, *[503] * 4]
    assert "answered 503.\nCheck the network" in download(code=2)
    assert pauses == [1, 7, 7, 8, 16]  # the server asks for 7
    with pytest.raises(UserError, match="holds no audio"):
        opened(root)
    server.requests.clear()
    download()
    assert server.starts_of("foa_dev.zip")[0] > 0
    assert server.starts_of("metadata_dev.zip") == []
    assert long_audio.items() <= contents(root).items()


@pytest.mark.parametrize("fault", ["damaged", "endless"])
def test_a_wrong_checksum_is_refused_and_then_fetched_afresh(fault, download, server, root):
    server.faults["mic_dev.zip"] = [fault]
    assert "mic_dev.zip arrived damaged" in download(code=2)
    assert visible(root) == []
    download()
    assert (server.starts_of("foa_dev.zip"), server.starts_of("mic_dev.zip")) == ([0], [0, 0])
    assert opened(root).layouts == ("foa", "mic")


def test_a_record_must_agree_with_the_checksums_that_we_know(download, server, monkeypatch):
    monkeypatch.setattr(zenodo, "KNOWN_MD5", catalogue.KNOWN_MD5)
    assert "metadata_dev.zip with another MD5" in download("tau-nigens-2021", code=2)
    assert server.requests == [("record", 0)]


def test_a_member_that_leaves_the_folder_leaves_no_dataset(download, server, root, tmp_path):
    server.records[STARSS23]["mic_dev.zip"] = mock.zipped({"../../../../../stray": b"1"})
    assert "stray leaves the folder" in download(code=2)
    assert (visible(tmp_path), visible(root)) == (["data"], [])


def test_a_kill_while_unpacking_leaves_no_dataset(download, server, root):
    script = (
        "import os, shutil, seldjax, sys\n"
        "copy = shutil.copyfileobj\n"
        "shutil.copyfileobj = lambda a, b: os._exit(9) if 'mic_dev' in b.name else copy(a, b)\n"
        "seldjax.download('starss23', sys.argv[1])"
    )
    assert subprocess.run([sys.executable, "-c", script, root], timeout=60).returncode == 9
    assert visible(root) == []
    download()
    assert server.starts_of("mic_dev.zip") == [0]
    assert opened(root).layouts == ("foa", "mic")


def test_train_refuses_a_dataset_that_is_half_moved_in(download, server, root, monkeypatch):
    def rename(path, target):
        if target == root / "mic_dev":
            raise KeyboardInterrupt
        os.rename(path, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "rename", rename)
        download(code=130)
    with pytest.raises(UserError, match="is unfinished"):
        opened(root)
    server.requests.clear()
    download("starss23", "--format", "foa")
    assert (server.requests, opened(root).layouts) == ([], ("foa", "mic"))


def test_too_little_space_stops_it_before_it_starts(download, server, monkeypatch):
    needed = sum(len(server.records[STARSS23][f"{k}_dev.zip"]) for k in ("foa", "mic", "metadata"))
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=needed))
    assert "Free some space" in download(code=2)
    assert server.requests == [("record", 0)]


def test_one_download_at_a_time(download, root):
    with Destination(root, "starss23").locked():
        assert "Another download is writing" in download(code=2)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("starss", "Use one of tau-nigens-2020"),
        ("starss23 --format stereo", "Use foa, mic or both"),
        ("desed --format foa", "Leave --format out"),
        ("desed --output gs://bucket/desed", "cannot be a bucket"),
        ("desed --output file", "is a file"),
    ],
)
def test_a_users_mistake(words, message, download, server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("file").touch()
    assert message in download(*words.split(), code=2)
    assert (server.requests, visible(tmp_path)) == ([], ["file"])


def test_a_record_that_is_not_as_expected(download, server, root):
    server.faults["record"] = ["login page", 403]
    assert "did not answer with a list of files" in download(code=2)
    assert "answered 403" in download(code=2)
    del server.records[STARSS23]["mic_dev.zip"]
    assert "has no mic_dev.zip, but metadata_dev.zip" in download(code=2)
    assert not root.exists()


def test_a_server_that_does_not_answer(download, server, monkeypatch):
    server.shutdown()  # its socket stays open
    monkeypatch.setattr(transfer, "TIMEOUT_SECONDS", 0.01)
    assert "does not answer.\nCheck the network" in download(code=2)


def test_it_loads_no_jax(root):
    script = (
        "import sys, seldjax.main\n"
        "assert seldjax.main.main(['download', 'desed', '--output', sys.argv[1]]) == 0\n"
        "assert 'jax' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, root], check=True, timeout=60)
