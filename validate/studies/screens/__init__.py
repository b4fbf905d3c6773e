"""Tests that replicates are intact and independent, before any interval is trusted."""
