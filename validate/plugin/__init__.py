"""The pytest plugin: it names studies after tests and gathers findings. It alone keeps ambient state."""
