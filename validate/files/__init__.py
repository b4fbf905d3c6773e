"""Users' own files: tables of simulation results, and observed series."""
