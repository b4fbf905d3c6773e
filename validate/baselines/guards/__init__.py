"""The quantities that a pin holds a study to: their kinds, how they are chosen, and how their change is measured."""
