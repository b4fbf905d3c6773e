"""Writes the result of a run: to its folder, to the terminal, and for CI systems."""
