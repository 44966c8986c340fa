"""`predict --input -`: from a pipe of audio to a line of JSON as each event starts and ends."""

import json
import os
import sys
from typing import Any

from seldjax.events import Event
from seldjax.formats.pipes import open_pipe
from seldjax.runs.run import Run

FLAGS = {"lookahead", "threshold", "ambisonics", "channel", "channels"}


def listen(run: Run, descriptor: int, **options: Any) -> None:
    """Prints until the audio ends or nobody reads. `options` are those of `Run.stream`."""
    run.check_call(has_mic=False)
    with open_pipe(descriptor) as (sample_rate, blocks):
        stream = run.stream(sample_rate, **options)

        def show(ended: list[Event]) -> None:
            lines = [(event.onset, 1, _line("start", event)) for event in stream.started]
            lines += [(event.offset, 0, _line("end", event)) for event in ended]
            for *_, line in sorted(lines):
                print(line, flush=True)

        try:
            try:
                for block in blocks:
                    show(stream.push(block))
            finally:  # also after Ctrl-C or bad audio, so that every start has its end
                show(stream.close())
        except BrokenPipeError:  # Python would complain again as it exits
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _line(kind: str, event: Event) -> str:
    fields = event._asdict() | {"confidence": event.confidence}
    if kind == "start":
        del fields["offset"]
    return json.dumps({"event": kind} | {k: v for k, v in fields.items() if v is not None})
