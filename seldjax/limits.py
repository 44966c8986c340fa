"""Sizes past which input is refused, set well above real use. `docs/limits.md` lists them."""

from seldjax.errors import UserError

MAX_CLASSES = 1_000
MAX_CHANNELS = 256
MAX_MICROPHONES = 32  # of an array
MAX_APERTURE = 1.5  # metres; past it, a source in a room has no one direction
MAX_RESPONSE_SECONDS = 30
MAX_RESPONSE_METRES = 100
MIN_SAMPLE_RATE = 1_000
MAX_SAMPLE_RATE = 768_000
MAX_PEAK = 100  # of float samples: 40 dB over full scale
MAX_SECONDS = 7 * 24 * 3600
MAX_FRAME = MAX_SECONDS * 10
MAX_EVENTS_PER_FRAME = 1_000


def check(value: float, limit: float, what: str) -> None:
    """Refuses `value` above `limit`. `what` names the file and the quantity."""
    if value > limit:
        raise UserError(f"{what} is {value:,.0f}, past the limit of {limit:,.0f}.")
