"""The records of a run: claims and summaries, their stored formats, checkpoints and the publisher."""
