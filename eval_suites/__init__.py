"""Worked studies, a folder each. They use the public API alone."""
