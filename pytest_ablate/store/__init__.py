"""Runs: their schema, their journal, their folders, and other tools' results read as runs."""
