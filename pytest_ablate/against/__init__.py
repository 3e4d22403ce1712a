"""The system as it is at a git ref: its files, its environment, and the checks that keep it apart."""
