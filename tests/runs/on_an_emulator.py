"""Real training with a gs:// workdir, against a Cloud Storage emulator on loopback.

It takes minutes, so pytest runs it only when given this file. It needs the `emulator` extra.
"""

import contextlib
import http.server
import json
import signal
import threading
import urllib.parse

import numpy as np
import pytest
from gcp_storage_emulator.handlers.buckets import create_bucket
from gcp_storage_emulator.server import RequestHandler
from gcp_storage_emulator.storage import Storage

from tests.support import finish, start, tiny_flags
from tests.training.test_devices import losses, two_hosts

BUCKET = "bucket"


class Handler(RequestHandler):
    """Adds what TensorStore needs and the emulator lacks: generations, and conditions on them."""

    def parse_request(self):
        self.generation = "0"  # of an absent object
        if not super().parse_request():
            return False
        url = urllib.parse.urlsplit(self.path)
        query = dict(urllib.parse.parse_qsl(url.query))
        name = query.get("name") or urllib.parse.unquote(url.path.partition("/o/")[2])
        if found := self.storage.objects.get(BUCKET, {}).get(name):
            self.generation = found["generation"]
        if self.server.refusal:
            status = self.server.refusal
        elif query.get("ifGenerationMatch", self.generation) != self.generation:
            status = http.HTTPStatus.PRECONDITION_FAILED
        elif found and query.get("ifGenerationNotMatch") == self.generation:
            status = http.HTTPStatus.NOT_MODIFIED
        else:
            return True
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_error(status)
        return False

    def end_headers(self):
        if self.command == "GET":
            self.send_header("x-goog-generation", self.generation)
        super().end_headers()


class Emulator(http.server.HTTPServer):
    """Serves one bucket. It can kill a process at a chosen write, which is then lost."""

    request_queue_size = 256  # TensorStore opens many connections at once
    refusal = None  # a status with which to answer everything

    def __init__(self):
        super().__init__(("127.0.0.1", 0), None)
        self.storage = Storage(use_memory_fs=True)
        create_bucket(BUCKET, self.storage)

    def finish_request(self, request, address):
        with contextlib.suppress(ConnectionError):  # as when a client is killed
            Handler(self.storage, request, address, self)

    def kill_at(self, method, part_of_name, process):
        real = getattr(self.storage, method)

        def intercept(bucket, name, *arguments):
            if process.poll() is None and part_of_name in name:
                process.kill()
                process.wait()
                raise ConnectionAbortedError
            return real(bucket, name, *arguments)

        setattr(self.storage, method, intercept)

    def names(self, prefix):
        return [each["name"] for each in self.storage.get_file_list(BUCKET, prefix)[0]]

    def read(self, name):
        return self.storage.get_file(BUCKET, name).decode()


@pytest.fixture
def emulator(monkeypatch, tmp_path):
    """Points every client at the emulator, so that none looks for Google or for credentials."""
    with Emulator() as server:
        host = f"127.0.0.1:{server.server_port}"
        environment = {
            # gcsfs. Its telemetry would ask a metadata server where it runs.
            "STORAGE_EMULATOR_HOST": f"http://{host}",
            "FSSPEC_GCS": json.dumps({"token": "anon"}),
            "GCSFS_NO_TELEMETRY": "1",
            "EPATH_USE_TF": "false",
            # TensorStore.
            "TENSORSTORE_GCS_HTTP_URL": f"http://{host}",
            "TENSORSTORE_GCS_HTTP_VERSION": "v1",
            "GOOGLE_AUTH_TOKEN_FOR_TESTING": "dummy",
            # Orbax's Storage Control client cannot be pointed here. With no credentials it is
            # never made, and Orbax assumes an ordinary bucket.
            "GOOGLE_APPLICATION_CREDENTIALS": str(tmp_path / "absent.json"),
            "NO_GCE_CHECK": "true",
        }
        environment |= dict.fromkeys(("GCE_METADATA_HOST", "GCE_METADATA_ROOT"), host)
        for name, value in environment.items():
            monkeypatch.setenv(name, value)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_a_run_killed_while_saving_ends_as_one_left_alone(emulator, datasets, tmp_path):
    flags = tiny_flags("seld", datasets["seld"], {"train.checkpoint_seconds": 0})
    finish(start(*flags, "--workdir", tmp_path / "alone"))

    def train():
        return start(*flags, "--workdir", f"gs://{BUCKET}/my run")

    def killed_at(method, part_of_name):
        emulator.kill_at(method, part_of_name, process := train())
        return finish(process, -signal.SIGKILL)

    # Among the first checkpoint's arrays, at a later one's last write, and in an old one's removal.
    killed_at("create_file", "checkpoints/1/state/manifest.ocdbt")
    assert "Training for" in killed_at("create_file", "checkpoints/3/commit_success.txt")
    assert "Resuming at step 2" in killed_at("delete_file", "checkpoints/2/state/")
    assert "Resuming at step 4" in finish(train())

    assert {name.split("/")[2] for name in emulator.names("my run/checkpoints/")} == {"5", "6"}
    for name in ("history.jsonl", "metrics.json", "decoder.json"):
        assert emulator.read(f"my run/{name}") == (tmp_path / "alone" / name).read_text()


def test_two_hosts_resume_after_one_is_killed_while_saving(
    emulator, datasets, tmp_path, monkeypatch
):
    more = {"train.checkpoint_seconds": 0, "train.steps": 3}
    flags = tiny_flags("seld", datasets["seld"], more)
    finish(start(*flags, "--workdir", tmp_path))
    flags += ["--workdir", f"gs://{BUCKET}/pod"]
    # As launch/worker.sh sets it.
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", f"gs://{BUCKET}/compiled")

    first, second = two_hosts(*flags)
    try:
        emulator.kill_at("create_file", "checkpoints/2/state/manifest.ocdbt", first)
        finish(first, -signal.SIGKILL)
    finally:
        second.kill()
    output, _ = map(finish, two_hosts(*flags))

    assert "Resuming at step 1" in output
    assert emulator.names("compiled/")
    rows = map(json.loads, emulator.read("pod/history.jsonl").splitlines())
    np.testing.assert_allclose([row["loss"] for row in rows], losses(tmp_path), atol=1e-4)


@pytest.mark.parametrize(("bucket", "refusal"), [(BUCKET, 401), (BUCKET, 403), ("absent", None)])
def test_a_bucket_that_cannot_be_used_is_explained(emulator, datasets, bucket, refusal):
    emulator.refusal = refusal
    flags = tiny_flags("seld", datasets["seld"])
    output = finish(start(*flags, "--workdir", f"gs://{bucket}/run"), code=2)
    assert f"Could not use gs://{bucket}/run" in output
    assert "gcloud auth application-default login" in output
    assert "Traceback" not in output
