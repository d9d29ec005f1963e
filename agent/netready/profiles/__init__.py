"""The format of a profile, built in or a vendor's. docs/vendors.md is its reference."""
