"""A key with no value stands for its default, unless that would turn taints on or widen them."""

import pytest

from netready.commands import main
from netready.engine.formats import parse_settings
from netready.util.errors import UserError

OFF = "taints: {enabled: false}\n"
POOL = "pools:\n- name: a\n  nodeSelector: {a: b}\n  "
NETWORK = "networks:\n- name: a\n  attachment: a/a\n  nodeSelector:\n  "


@pytest.mark.parametrize(
    ("text", "where"),
    [
        ("taints:\n", "line 1: taints"),
        ("taints:\n  enabled:\n", "line 2: taints.enabled"),
        ("taints:\n  enabled: ~\n", "line 2: taints.enabled"),
        ("taints:\n  soft:\n", "line 2: taints.soft"),
        ("taints:\n  budget:\n", "line 2: taints.budget"),
        (POOL + "taints:", "line 4: pools[0].taints"),
        (POOL + "taints: {enabled: }", "line 4: pools[0].taints.enabled"),
        (POOL + "taints: {soft: }", "line 4: pools[0].taints.soft"),
        (
            OFF + POOL + "taints: {enabled: true}\n- {name: b, nodeSelector: {c: d}, taints: {enabled: }}",
            "line 6: pools[1].taints.enabled",
        ),
        (
            POOL + "mirrorNetworkUnavailable:\nmirrorNetworkUnavailable: true",
            "line 4: pools[0].mirrorNetworkUnavailable",
        ),
        (NETWORK + "taint: true", "line 4: networks[0].nodeSelector"),
    ],
)
def test_the_agent_and_validate_refuse_it(text, where, tmp_path, capsys):
    with pytest.raises(UserError) as refusal:
        parse_settings(text.encode(), "c.yaml")
    assert str(refusal.value).startswith(f"c.yaml: {where}: has no value")

    (tmp_path / "c.yaml").write_text(text)
    assert main(["validate", str(tmp_path / "c.yaml")]) == 2
    assert str(refusal.value) in capsys.readouterr().err


@pytest.mark.parametrize(
    "text",
    [
        "taints: ''",
        "taints: {enabled: ''}",
        "taints: {budget: ''}",
        POOL + "taints: {enabled: ''}",
        "pools: [{name: a, nodeSelector: }]",
        "pools: [{name: a, nodeSelector: {a: }}]",
        "networks: [{name: a, attachment: a/a, taint: true, nodeSelector: {a: }}]",
    ],
)
def test_other_ways_to_leave_it_empty_are_refused_too(text):
    with pytest.raises(UserError, match=r"taints|nodeSelector"):
        parse_settings(text.encode(), "c.yaml")


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("timing:\nprobes: {disable: }\npools:\nnetworks:\nmirrorNetworkUnavailable:", ""),
        ("taints: {keys: , startupKeys: }", ""),
        ("taints: {enabled: false, soft: , budget: }", OFF),
        (OFF + POOL + "taints: {enabled: }", OFF + POOL),
        (OFF + POOL + "taints:", OFF + POOL),
        ("taints: {soft: false}\n" + POOL + "taints: {soft: }", "taints: {soft: false}\n" + POOL),
        (POOL + "mirrorNetworkUnavailable:\n  timing:", POOL),
        (NETWORK + "taint:", "networks: [{name: a, attachment: a/a}]"),
    ],
)
def test_a_harmless_one_is_the_default(text, meaning):
    assert parse_settings(text.encode(), "c.yaml") == parse_settings(meaning.encode(), "c.yaml")


@pytest.mark.parametrize("command", ["run", "check", "cleanup"])
def test_an_empty_config_flag_does_not_stand_for_the_defaults(command, capsys):
    with pytest.raises(SystemExit, match="2"):
        main([command, "--config="])
    assert "--config: must not be empty" in capsys.readouterr().err
