"""Stochastic gradient descent in continuous time."""
