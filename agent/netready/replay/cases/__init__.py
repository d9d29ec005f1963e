"""The case files of `netready test`, and the described node that they and FakeHost run on."""
