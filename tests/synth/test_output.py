import threading
import time

import pytest

from seldjax.errors import UserError
from seldjax.synth.output import new_folder, run_jobs


def test_a_dataset_that_cannot_fit_is_refused_with_its_own_remedy(tmp_path):
    with pytest.raises(UserError, match="fewer or shorter"), new_folder(tmp_path / "set", 2**62):
        pass
    assert not list(tmp_path.iterdir())


def test_no_job_outlives_a_failure(monkeypatch):
    monkeypatch.setattr("seldjax.synth.output.CORES", 2)
    started, under_way = threading.Event(), set()

    def work(job):
        if job == 0:
            started.wait()
            raise UserError("a bad sound")
        under_way.add(job)
        started.set()
        time.sleep(0.05)
        under_way.remove(job)

    with pytest.raises(UserError, match="a bad sound"):
        run_jobs(work, range(50))
    assert not under_way
