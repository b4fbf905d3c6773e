"""Baselines: pins a study, stores the pins, and judges later runs against them."""
