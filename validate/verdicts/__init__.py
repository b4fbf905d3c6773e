"""From intervals to verdicts: measures, the sequence of looks, findings and their wording."""
