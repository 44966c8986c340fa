import pytest

import seldjax
from benchmarks import additions
from seldjax.tasks import TASKS
from tests.support import tiny


@pytest.mark.parametrize("task", additions.ARMS)
def test_every_arm_is_valid_and_changes_the_recipe(task):
    name, shortened = f"{task}:medium", additions.SHORTENED[task]
    configs = [seldjax.get_config(name, {**shortened, **arm}) for arm in additions.ARMS[task]]
    for config in configs:
        TASKS[task].check(config)
    assert len({config.to_json() for config in configs}) == len(configs)


@pytest.mark.slow
def test_other_decoding_is_scored_without_training_again(datasets, tmp_path):
    config = tiny("seld", datasets["seld"], {"train.epoch_steps": 6, "predict.threshold": 0.01})
    table = additions.measure(config, [{}, {"predict.threshold": 0.99}], tmp_path, seeds=1)
    (folder,) = tmp_path.iterdir()
    saved = seldjax.load(folder).metrics["val"]["seld"]
    assert table.rows[1:] == [["none", f"{saved:.3f}"], ["predict.threshold=0.99", "1.000"]]
    assert saved != pytest.approx(1, abs=1e-3)
