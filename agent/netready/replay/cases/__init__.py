"""Reads the case files of `netready test`, and simulates the node that a case or a FakeHost describes."""
