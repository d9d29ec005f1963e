"""Nodes that exist only as a description, for `netready test` and FakeHost. See docs/case-reference.md."""
