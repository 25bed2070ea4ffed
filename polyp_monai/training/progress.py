"""What a run shows while it trains."""

from ignite.engine import Engine, Events
from ignite.handlers import ProgressBar

from polyp_monai.training import processes


class Progress:
    """A bar within each epoch on a terminal, and a line after each epoch everywhere."""

    def attach(self, engine: Engine) -> None:
        if processes.rank() == 0:
            ProgressBar(disable=None).attach(engine)
            engine.add_event_handler(Events.EPOCH_COMPLETED, self)

    def __call__(self, engine: Engine) -> None:
        figures = "  ".join(f"{name} {value:.4g}" for name, value in engine.state.metrics.items())
        seconds = engine.state.times[Events.EPOCH_COMPLETED.name]
        print(f"epoch {engine.state.epoch}/{engine.state.max_epochs}  {figures}  ({seconds:.0f} s)", flush=True)
