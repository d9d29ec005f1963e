"""`netready run`: the wiring, the loops and the HTTP routes."""
