"""The loss, the training step, the handlers that keep a run, and the bundle that it writes."""
