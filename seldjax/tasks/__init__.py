"""The two tasks. Each assembles features, augmentation, a network, losses and a scorer."""

from seldjax.tasks.base import AudioTask
from seldjax.tasks.sed import SedTask
from seldjax.tasks.seld import SeldTask

TASKS: dict[str, type[AudioTask]] = {"seld": SeldTask, "sed": SedTask}
