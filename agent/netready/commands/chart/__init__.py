"""Checks the chart's values without Helm, for `netready validate`."""
