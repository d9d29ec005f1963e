"""The report, and its views: JSON, text, the page and metrics."""
