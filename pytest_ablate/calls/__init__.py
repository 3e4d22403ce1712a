"""The model calls that an application makes over HTTP: recorded, priced, and shared between strategies."""
