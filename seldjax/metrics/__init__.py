"""The official DCASE scores. NumPy only."""
