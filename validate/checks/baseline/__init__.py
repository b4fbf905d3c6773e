"""Pins a study, and judges a study against its pin."""
