"""The parts of `netready bundle`."""
