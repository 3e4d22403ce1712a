"""Pairs trials into comparisons and applies gates."""
