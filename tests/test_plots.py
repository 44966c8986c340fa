import io
import subprocess
import sys

import numpy as np
import pytest
from matplotlib.colors import to_rgb
from matplotlib.image import imread
from matplotlib.text import Text

from seldjax import get_config, plots
from seldjax.configs.fields import build
from seldjax.events import Event, Frames, FrameScores, Spans
from seldjax.features.spec import FeatureSpec
from seldjax.metrics.psds import Curve, Roc
from seldjax.metrics.report import Report
from seldjax.plots.canvas import BLUE, GREY, ORANGE

pytestmark = pytest.mark.filterwarnings("error")
AWKWARD = ["_hidden", "$x^{ or $5", r"a\$b", "犬", "猫", "two\nlines", "bad\udcff", "long " * 99]
STAIRS = Curve(np.array([0.0, 40, 100]), np.array([0.2, 0.8, 0.8]))


def colour_at(figure, axes, *points):
    """What a reader sees at these points of the data."""
    pixels = imread(io.BytesIO(plots.png(figure)))[::-1, :, :3]
    return [
        pytest.approx(pixels[int(y), int(x)].tolist(), abs=0.03)
        for x, y in axes.transData.transform(points)
    ]


def texts(figure):
    return [text.get_text() for text in figure.findobj(Text)]


def quiet(seconds, classes):
    edges = np.minimum(np.arange(np.ceil(seconds * 10) + 1) / 10, seconds)
    return FrameScores(edges, np.zeros((len(edges) - 1, classes), np.float32))


def recording(seconds, events, classes, **labels):
    scores = quiet(seconds, len(classes))
    return plots.recording("a.wav", np.full((5, 8), -100.0), scores, events, classes, **labels)


def report(names, values):
    return Report.of({"f": 0.5}, {"f": np.array(values, float)}, names, "title")


def test_events_lie_on_the_truth_in_their_own_row():
    figure = recording(10, [Event(2, 4, "b")], ["a", "b"], truth=Spans.of([(0, 1, 3, 6)]))
    seen = colour_at(figure, figure.axes[2], (2.5, 1), (3.5, 1), (5, 1), (7, 1), (3.5, 0))
    assert seen == [list(to_rgb(c)) for c in (BLUE, BLUE, GREY, "white", "white")]


def test_directions_are_drawn_at_their_time_in_their_class_colour():
    found, true = Frames.of([(50, 1, 0, 120, -30, 1)]), Frames.of([(20, 1, 0, 270, 60, 1)])
    figure = recording(10, [Event(5, 5.1, "b")], ["a", "b"], frames=found, truth=true)
    wanted = [list(to_rgb(ORANGE)), [0.7 + 0.3 * part for part in to_rgb(ORANGE)]]
    assert colour_at(figure, figure.axes[2], (5.05, 120), (2.05, -90)) == wanted
    assert colour_at(figure, figure.axes[3], (5.05, -30), (2.05, 60)) == wanted
    assert colour_at(figure, figure.axes[4], (5.05, 1), (2.05, 1)) == wanted


def test_a_span_is_drawn_at_its_own_times_and_frequencies():
    hertz, scores = np.arange(1, 81) * 100.0, quiet(7200, 1).between(600, 700)
    events = [Event(10, 62, "a"), Event(69, 69.5, "a"), Event(80, 90, "a")]
    figure = plots.recording("a.wav", np.zeros((9, 80)), scores, events, ["a"], hertz=hertz)
    seen = colour_at(figure, figure.axes[2], (61, 0), (63, 0), (69.2, 0), (69.8, 0))
    assert seen == [list(to_rgb(c)) for c in (BLUE, "white", BLUE, "white")]
    ticks = {tick.get_text(): tick.get_position()[1] for tick in figure.axes[0].get_yticklabels()}
    assert ticks["5 kHz"] == 49.5


def test_one_frame_of_a_rare_class_shows_among_hours_and_hundreds():
    names, scores = [f"class {i}" for i in range(200)], quiet(7200, 200)
    scores.values[36_010, 177] = 1
    events = [Event(3601, 3601.1, "class 177")]
    figure = plots.recording("a.wav", np.zeros((2000, 8)), scores, events, names)
    row = [text.get_text() for text in figure.axes[1].texts].index("class 177")
    shares = figure.axes[1].images[0].get_array()
    assert np.argwhere(shares > 0.1).tolist() == [[row, shares.shape[1] // 2]]
    assert "share of the time with events: the 20 most active of 200 classes" in texts(figure)


def test_the_cost_of_directions_stops_growing():
    def points(seconds):
        frames = Frames.of([(frame, 0, 0, 10, 10, 1) for frame in range(10 * seconds)])
        figure = recording(seconds, [], ["a"], frames=frames)
        return sum(len(line.get_xdata()) for line in figure.axes[2].lines)

    assert points(10) == 100
    assert points(600) == points(6000) == 450  # one for every two pixels of the 900


@pytest.mark.parametrize("labels", [{}, {"frames": Frames.of(), "truth": Frames.of()}])
def test_an_instant_of_silence(labels):
    figure = recording(0.05, [], ["a"], **labels)
    assert plots.png(figure).startswith(b"\x89PNG")
    assert figure.axes[0].get_xlim() == (0, 0.05)


@pytest.mark.parametrize(
    "draw",
    [
        lambda: recording(1, [], AWKWARD),
        lambda: plots.class_scores(report(AWKWARD, range(8))),
        lambda: plots.psd_roc(
            {"psds1": Roc(0.5, STAIRS, dict.fromkeys(range(8), STAIRS))}, AWKWARD
        ),
        lambda: plots.arm_scores({name: {"f": [0.1, None]} for name in AWKWARD}, "$^$"),
    ],
)
def test_names_stay_text_and_on_the_page(draw):
    figure = draw()
    plots.png(figure)
    assert set(AWKWARD[:3]) <= set(texts(figure))
    for text in figure.findobj(lambda a: isinstance(a, Text) and "long" in a.get_text()):
        assert 0 <= text.get_window_extent().x0 < text.get_window_extent().x1 <= figure.bbox.x1


def test_bars_are_as_long_as_their_scores():
    figure = plots.class_scores(report(["a", "b"], [0.8, np.nan]))
    seen = colour_at(figure, figure.axes[0], (0.78, 0), (0.82, 0), (0.3, 1), (0.48, 2))
    assert seen == [list(to_rgb(c)) for c in (BLUE, "white", "white", ORANGE)]


def test_of_many_classes_the_best_and_worst_are_named():
    values = np.random.default_rng(0).permutation(300)
    names = [*map(str, values), "undefined"]
    figure = plots.class_scores(report(names, [*values / 300, np.nan]))
    wanted = [*map(str, [*range(299, 284, -1), *range(14, -1, -1)]), "overall"]
    assert [text.get_text() for text in figure.axes[0].texts] == wanted


def test_the_roc_is_a_staircase_and_names_the_weakest_classes():
    by_class = {c: STAIRS._replace(tpr=STAIRS.tpr / (1 + c)) for c in range(40)}
    figure = plots.psd_roc({"psds1": Roc(0.56, STAIRS, by_class)}, [f"c{c}" for c in range(40)])
    assert colour_at(figure, figure.axes[0], (30, 0.2), (40, 0.5), (50, 0.8)) == [[0, 0, 0]] * 3
    assert {"PSDS1 = 0.560", "c39", "c28"} <= set(texts(figure))
    assert "c27" not in texts(figure)


def test_curves_skip_missing_values_and_show_replicas():
    history = [
        {"step": 1, "loss": 2.0, "replicas": {"loss": [1.0, 3.0]}},
        {"step": 2, "loss": None, "val_le": None, "val_f": 0.3},
        {"step": 3, "loss": 0.5, "replicas": {"loss": [0.5, None]}},
    ]
    figure = plots.training_curves(history)
    plots.png(figure)
    loss, validation = figure.axes
    assert loss.lines[0].get_xydata().tolist() == [[1, 2], [3, 0.5]]
    assert loss.collections[0].get_segments()[0].tolist() == [[1, 1], [3, 0.5]]
    assert validation.lines[0].get_xydata().tolist() == [[2, 0.3]]


def test_a_long_history_is_averaged():
    figure = plots.training_curves([{"step": s, "loss": s % 2} for s in range(40_000)])
    assert figure.axes[0].lines[0].get_ydata().tolist() == [0.5] * 400


@pytest.mark.parametrize("history", [[], [{"step": 1, "loss": None}]])
def test_a_history_with_nothing_to_draw(history):
    assert plots.png(plots.training_curves(history)).startswith(b"\x89PNG")


def test_every_feature_map_has_its_row():
    spec = build(FeatureSpec, get_config("seld").features, layouts=("foa", "mic"))
    features = np.random.default_rng(0).normal(size=(50, 64, 17)).astype(np.float32)
    rows = {a.get_ylabel(): a.images[0] for a in plots.feature_maps({"a": features}, spec).axes}
    assert len(rows) == 17
    assert (rows["log-mel X"].get_array() == features[..., 3].T).all()
    assert rows["GCC 2-3"].get_extent() == [0, 1, 0, 64]


def test_pictures_need_neither_pyplot_nor_jax():
    code = """
import sys
from seldjax import plots
assert plots.training_curves([{"step": 1, "loss": 1}])._repr_png_()
assert not {"matplotlib.pyplot", "jax"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
