"""The formats of a profile and of the config file, the built-in profiles, and vendors' Python plugins."""
