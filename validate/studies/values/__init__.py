"""Reads whatever a subject returns into arrays of doubles."""
