"""Scores, and the table that shows them."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class Report:
    """Ratios are 0 to 1 and angles are degrees. An undefined value is None."""

    overall: dict[str, float | None]
    by_class: dict[str, dict[str, float | None]]
    title: str = ""  # the scorer, and what was scored
    notes: tuple[str, ...] = ()
