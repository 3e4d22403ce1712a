"""A shop's help desk, written on the openai SDK. It knows nothing of pytest-ablate."""
