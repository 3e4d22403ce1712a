"""How often each gate is wrong, on simulated studies whose truth is known."""
