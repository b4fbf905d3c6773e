"""Gathers findings, from tests or from a script, into the result of one run."""
