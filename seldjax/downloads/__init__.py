"""Fetching the challenges' datasets from Zenodo, and unpacking them. No JAX."""
