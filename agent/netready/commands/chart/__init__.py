"""Gives the commands the chart's data, and checks the chart's values without Helm."""

import json
from functools import cache
from pathlib import Path

from netready.model import Json


@cache
def chart() -> Json:
    """Loads the copy of the chart's schema and data files that scripts/render-manifests makes."""
    found: Json = json.loads(Path(__file__).with_name("chart.json").read_bytes())
    return found
