"""`assess`: performance measures and verdicts for a table of simulation results."""
