"""The loss, the training step, its Ignite handlers, and the bundle that a run writes."""
