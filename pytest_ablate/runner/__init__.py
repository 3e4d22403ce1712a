"""Runs trials: strategies, concurrency, timeouts, retries and the budget. It knows nothing of pytest."""
