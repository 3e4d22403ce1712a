"""Pure functions on arrays: resampling, metrics, sequential looks, power. No I/O."""
