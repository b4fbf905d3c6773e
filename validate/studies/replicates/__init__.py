"""Draws replicates from a subject on its random streams, and keeps them."""
