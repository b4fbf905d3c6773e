"""A run: what pytest processes report, gathered into evidence, a summary and a report."""
