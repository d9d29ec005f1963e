"""`netready controller`. Each duty is one file with a pure function, and one writer applies their plans."""
