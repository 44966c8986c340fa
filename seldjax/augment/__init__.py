"""Pure functions of a key and a batch, with fixed shapes, that run inside the step."""
