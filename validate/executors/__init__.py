"""Draws one study on several cores or machines, with the result that one core would give."""
