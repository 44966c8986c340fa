"""From a network's frame outputs to events. NumPy only."""
