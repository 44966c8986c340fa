"""Audio and label files. NumPy only."""
