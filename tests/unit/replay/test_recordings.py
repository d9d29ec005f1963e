"""The recordings' snapshots were taken by release 0.1.0, and must keep opening."""

import json

import pytest

from lab.recorded.folders import FOLDERS
from netready.commands.shared.inspection import judged
from netready.replay import snapshot


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_an_old_snapshot_keeps_its_verdict_or_gets_a_truer_one(folder):
    pods_work = json.loads((folder / "truth.json").read_text())["podsWork"]
    for file in folder.glob("snapshot*.json"):
        recording = snapshot.read(file.read_bytes(), file.name)
        seen = snapshot.run(recording)
        assert judged(seen).ready in (recording.ready, pods_work)
        assert "ProbeError" not in [outcome.result.reason for outcome in seen.findings.outcomes]
