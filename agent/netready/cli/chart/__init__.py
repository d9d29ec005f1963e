"""Checks the chart's values as Helm would, for `netready validate`."""
