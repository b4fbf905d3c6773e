"""Studies: subjects, their random streams, and the replicates drawn from them."""
