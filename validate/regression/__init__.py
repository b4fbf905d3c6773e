"""Baselines: what a study measured at one commit, and the claim that it is no worse now."""
