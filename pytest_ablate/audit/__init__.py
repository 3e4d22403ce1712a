"""Checks of the benchmark itself: its cases, its scorer and its capabilities."""
