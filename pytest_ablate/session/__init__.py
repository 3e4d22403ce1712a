"""One session's run: opening or resuming it, taking its trials, and the rounds that verdicts ask for."""
