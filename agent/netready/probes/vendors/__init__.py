"""The checks of particular CNIs that a profile cannot express."""
