"""From a claim to its finding. `step` advances a claim's state by one look, and `policy` says when to stop."""
