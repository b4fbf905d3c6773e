"""Keeps what an unfinished run has drawn, and tells whether a later run may go on from it."""
