"""The format of a profile, built in or a vendor's. docs/profile-reference.md is its reference."""
