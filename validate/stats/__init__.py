"""Measures, the stopping rule and the planner. They know nothing of subjects."""
