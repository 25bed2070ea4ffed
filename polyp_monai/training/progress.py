"""What a run shows while it trains."""

import sys
import time

from ignite.engine import Engine, Events
from ignite.handlers import ProgressBar

_SECONDS_BETWEEN_LINES = 30


class Progress:
    """A bar within each epoch on a terminal, or else a line after the first batch and then twice a minute."""

    def __init__(self) -> None:
        self._next_line = 0.0
        self._epoch_began = 0.0

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.EPOCH_STARTED, self._begin)
        if sys.stderr.isatty():
            ProgressBar().attach(engine)
        if not sys.stdout.isatty():
            engine.add_event_handler(Events.ITERATION_COMPLETED, self._print_batch)

    def print_epoch(self, engine: Engine, figures: dict[str, float]) -> None:
        listed = "  ".join(f"{name} {value:.4g}" for name, value in figures.items() if name != "epoch")
        seconds = time.monotonic() - self._epoch_began
        print(f"epoch {engine.state.epoch}/{engine.state.max_epochs}  {listed}  ({seconds:.0f} s)", flush=True)

    def _begin(self) -> None:
        self._epoch_began = time.monotonic()

    def _print_batch(self, engine: Engine) -> None:
        if time.monotonic() >= self._next_line:
            self._next_line = time.monotonic() + _SECONDS_BETWEEN_LINES
            length = engine.state.epoch_length or 1
            batch = (engine.state.iteration - 1) % length + 1
            print(f"  batch {batch}/{length} of epoch {engine.state.epoch}", flush=True)
