"""When a node is tried with a real pod, and what follows from the result. daemon/trials.py runs it."""
