"""Labelled scenes made from isolated sounds. NumPy only."""
