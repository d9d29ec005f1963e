"""snapshot-v1.json is of a flannel node with lost FDB entries. Every release must read it as it is."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from netready.cni import gojson
from netready.commands import main
from netready.replay import masking

STORED = Path(__file__).with_name("snapshot-v1.json").read_text()


def replay(tmp_path, data):
    (path := tmp_path / "snapshot.json").write_bytes(data)
    return main(["check", "--from", str(path), "-o", "json"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_version_1_snapshot_gives_its_verdict(tmp_path, capsys, encoding):
    assert replay(tmp_path, STORED.replace("\n", "\r\n").encode(encoding)) == 1
    conditions = json.loads(capsys.readouterr().out)["conditions"]
    assert len(conditions) == 8
    assert {
        condition["type"]: condition["reason"] for condition in conditions if condition["status"] != "True"
    } == dict.fromkeys(["netready/PodNetworkReady", "netready/RoutesReady"], "PeerEntriesWrong")


def edited(**changes):
    return json.dumps(json.loads(STORED) | changes)


def test_replay_runs_no_command_and_does_not_look_at_the_clock(tmp_path, capsys):
    probes = [
        {"name": "run", "condition": "KernelReady", "exec": {"command": ["touch", str(tmp_path / "ran")]}},
        {"name": "report", "condition": "KernelReady", "file": {"path": "/report", "maxAge": "10s"}},
    ]
    profile = {"apiVersion": "netready/v1", "kind": "Profile", "name": "acme", "probes": probes}
    long_ago = [
        {"read": ["stat", "/report"], "value": {"kind": "file", "modified": 1000.0}},
        {"read": ["reached", 1010.0], "value": False},
    ]
    drop_in = {"source": "acme.yaml", "onHost": False, "profile": profile, "error": ""}
    replay(tmp_path, edited(dropIns=[drop_in], reads=json.loads(STORED)["reads"] + long_ago).encode())
    results = {probe["name"]: probe["result"] for probe in json.loads(capsys.readouterr().out)["probes"]}
    assert (results["acme/run"], results["acme/report"]) == ("skipped", "pass")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        pytest.param(STORED[:5000], "not a whole snapshot", id="cut short"),
        pytest.param('{"schemaVersion": 1, "ready": true}', "not a snapshot", id="a report"),
        pytest.param(edited(schemaVersion=2), "needs a newer netready", id="newer"),
        pytest.param(edited(reads=[{"read": ["__init__"], "value": 1}]), "damaged", id="odd read"),
        pytest.param(edited(reads=[{"value": 1}]), "damaged", id="no key"),
        pytest.param(edited(reads=[{"read": [], "value": 1}]), "damaged", id="empty key"),
        pytest.param(edited(reads=[{"read": ["link", [{}]], "value": None}]), "damaged", id="odd key"),
        pytest.param(edited(reads=[{"read": ["link", "a"]}]), "damaged", id="no answer"),
        pytest.param(edited(reads=[{"read": ["link", "a"], "value": 1}]), "damaged", id="odd answer"),
        pytest.param(edited(reads=[{"read": ["storage", "/"], "value": "\ud800"}]), "damaged", id="not text"),
        pytest.param(edited(reads=[{"read": ["remembered", 1], "value": True}]), "damaged", id="odd memory"),
        pytest.param(
            edited(reads=[{"read": ["link", "a"], "failure": {"reason": "?", "message": ""}}]),
            "damaged",
            id="odd failure",
        ),
        pytest.param(
            edited(settings={"probes": {"disable": ["\ud800"], "plugins": "\ud800"}}),
            "settings",
            id="odd text",
        ),
        pytest.param("[" * 100_000, "nested too deeply", id="deep"),
        pytest.param(" " * 17 * 2**20, "larger than the limit", id="large"),
    ],
)
def test_a_bad_snapshot_gets_one_line(tmp_path, capsys, text, message):
    assert replay(tmp_path, text.encode()) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


@pytest.mark.parametrize("function", ["engine.runner.make_plan", "replay.snapshot.decode_answer"])
def test_a_bug_of_our_own_is_not_blamed_on_the_snapshot(tmp_path, monkeypatch, function):
    monkeypatch.setattr(f"netready.{function}", None)
    with pytest.raises(TypeError, match="not callable"):
        replay(tmp_path, STORED.encode())


@given(
    st.lists(
        st.sampled_from(
            [
                "{",
                "}",
                "[",
                "]",
                ":",
                ",",
                '"',
                '"a"',
                '"type"',
                "\\",
                "\\u00e9",
                "\n",
                " ",
                "1",
                "1234567890123",
                '"token"',
                "null",
                "word",
            ]
        )
    )
)
def test_masking_leaves_a_config_as_valid_as_it_was(pieces):
    def is_valid(text):
        try:
            gojson.decode(text)
        except gojson.Invalid:
            return False
        return True

    assert is_valid(masking.json_text("".join(pieces), masking.Keys())) == is_valid("".join(pieces))


@pytest.mark.parametrize(("name", "code", "result"), [("gated", 1, "fail"), ("peer", 0, "warn")])
def test_a_snapshot_of_an_earlier_releases_canary_gives_its_verdict(tmp_path, capsys, name, code, result):
    """One of three nodes dropped all that it should have forwarded."""
    assert replay(tmp_path, Path(__file__).with_name(f"snapshot-canary-{name}.json").read_bytes()) == code
    (probe,) = [one for one in json.loads(capsys.readouterr().out)["probes"] if one["name"] == "canary/peers"]
    assert (probe["result"], probe["reason"]) == (result, "NoPath")
