"""The HTML view: one file that needs no network."""
