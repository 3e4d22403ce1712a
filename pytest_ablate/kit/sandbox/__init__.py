"""Runs generated Python away from the network and the user's files."""
