"""The `esseen` command."""
