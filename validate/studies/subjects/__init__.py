"""Subjects that esseen builds from the user's functions and programs."""
