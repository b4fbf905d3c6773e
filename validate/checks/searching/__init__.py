"""Searches the parameters of a study for a point at which a claim fails, as one claim with one alpha."""
