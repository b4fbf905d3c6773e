"""From a study and a claim to a finding: the looks, their screening, and the wording."""
