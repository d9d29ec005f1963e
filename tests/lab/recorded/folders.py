"""Finds the recordings: the folders under NETREADY_RECORDINGS that hold a truth.json."""

import json
import os
from pathlib import Path

DIRECTORY = Path(os.environ.get("NETREADY_RECORDINGS") or Path(__file__).parents[4] / "shared/recordings")
FOLDERS = sorted(truth.parent for truth in DIRECTORY.glob("*/truth.json"))


def api_address(folder):
    reads = json.loads((folder / "snapshot.json").read_text())["reads"]
    (cluster,) = (one["value"] for one in reads if one["read"] == ["cluster"])
    return cluster["api_addresses"][0]
