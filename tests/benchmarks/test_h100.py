import importlib.util
import json
import subprocess
import sys

import pytest

from benchmarks.h100.kernels import kernels
from tests.support import REPOSITORY

PROGRAM = """
%half (x: f32[2,750000]) -> f32[1,750000] {
  %x = f32[2,750000]{1,0} parameter(0)
  ROOT %row = f32[1,750000]{1,0} slice(%x), slice={[0:1], [0:750000]}
}
%body (s: f32[]) -> f32[] {
  %s = f32[] parameter(0)
  ROOT %tiny = f32[] negate(%s)
}
ENTRY %main (a: bf16[3000,1000]) -> f32[] {
  %a = bf16[3000,1000]{1,0} parameter(0)
  %b = bf16[1000,2000]{1,0} parameter(1)
  %c = f32[2,750000]{1,0} parameter(2)
  %d = f32[] parameter(3)
  %cut = f32[1,750000]{1,0} fusion(%c), kind=kLoop, calls=%half
  %dot = (bf16[3000,2000]{1,0}, s8[99]{0}) custom-call(%a, %b), target="__cublas", {DIMENSIONS}
  ROOT %loop = f32[] while(%d), body=%body, {"known_trip_count":{"n":"10"}}
}
""".replace("{DIMENSIONS}", '{"lhs_contracting_dimensions":["1"]}')


def test_the_model_by_hand():
    found = {k.name: (k.launches, k.bytes, k.seconds * 1e6) for k in kernels(PROGRAM)}
    assert found == {
        "cut": pytest.approx((1, 6e6, 2.5)),  # 2 us of bytes, under a launch
        "dot": pytest.approx((1, 22e6, 20)),  # 12 billion operations
        "tiny": pytest.approx((10, 80, 25)),
    }
    (step,) = kernels(PROGRAM.replace("known_trip_count", "other"))
    assert (step.name, step.launches) == ("tiny", 1)


needs_compiler = pytest.mark.skipif(
    not importlib.util.find_spec("jax_cuda13_plugin"), reason="needs '.[h100]'"
)
# Every kernel, stacked replicas and several GPUs, in networks of two blocks.
SMALL_STEPS = """
import json, jax
jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_enable_compilation_cache", False)
from benchmarks.h100.programs import step
from seldjax.ops.backend import KERNELS
small = {"model.channels": [64, 8], "model.bin_pools": [4, 4], "model.layers": 1}
seld = {"model.time_pools": [5, 1], "model.width": 128, "train.replicas": 3}
programs = [
    step("seld", small | seld, gpus=8, kernels=KERNELS),
    step("sed:best", small | {"model.time_pools": [2, 1]}),
]
print(json.dumps([program.compile().as_text() for program in programs]))
"""


def output_of(*arguments):
    result = subprocess.run(
        [sys.executable, *arguments], capture_output=True, text=True, cwd=REPOSITORY
    )
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def rows_of(*names):
    rows = output_of("-m", "benchmarks.h100", "--json", "--only", ",".join(names))
    return {row["name"]: row for row in rows}


@needs_compiler
def test_each_kind_of_step_compiles_for_an_h100():
    seld, sed = output_of("-c", SMALL_STEPS)
    assert ("all-reduce" in seld, "all-reduce" in sed) == (True, False)
    assert all(
        name in seld for name in ("attend_back_kernel", "correlate_kernel", "conv_pool_back")
    )
    assert "__gpu$xla.gpu.triton" in sed or "triton_kernel_call" in sed


@needs_compiler
def test_prediction_and_features_compile_for_an_h100():
    rows = rows_of("seld_predict", "seld_features")
    assert rows["seld_predict"]["bfloat16_seconds"] > rows["seld_features"]["bfloat16_seconds"] == 0
    assert any("convolution.py" in k["source"] for k in rows["seld_predict"]["costliest"])


@pytest.mark.slow
@needs_compiler
def test_the_recipes_steps_compile_for_an_h100():
    rows = rows_of("seld_step", "seld_8_gpus", "seld_replicas", "sed_best")
    assert [name for name in rows if rows[name]["collectives"]] == ["seld_8_gpus"]
    assert all(row["bfloat16_seconds"] for row in rows.values())
