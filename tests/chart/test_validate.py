"""`netready validate` takes the values that Helm takes, and refuses the others."""

import json
import re
from functools import cache

import pytest

from fulllab.helm import CHART, helm
from lab import sandbox
from netready.commands import main

GATES = "implicitTolerations: {enabled: true, apiVersion: v1"
HOST_LOG = "extraVolumes: [{name: a, hostPath: {path: /var/log}}]\n"
POOL = "config:\n  pools:\n  - name: a\n    "
# Each of these is refused by a `fail` in a template.
BY_TEMPLATES = {
    "metrics: {enabled: true, port: 20260}": "listen.port and metrics.port must differ",
    "rescue: {stuckPods: true}\ncontroller: {enabled: false}": "rescue needs controller.enabled",
    "rescue: {runningPods: true}\ncanary: {enabled: false}": "rescue.runningPods needs canary.enabled",
    "canary: {port: 20262}": "canary.port and canary.agentPort must differ",
    "hostMounts: {runtimeConfig: false, drop: [/etc/crio]}": "/etc/crio is not one of the mounts",
    "hostMounts: {add: [//var/run/crio/../containerd/x/]}": "/run/containerd/x would expose /run/containerd",
    "extraVolumes: [{name: a, hostPath: {path: /}}]": "hostPath.path: / would expose /etc",
    "extraVolumes: [{name: a, hostPath: {path: /var/run/docker.sock}}]": "would expose /run/docker.sock",
    "extraVolumes: [{name: state, emptyDir: {}}]": "the name state is taken",
    "extraVolumes: [{name: a, emptyDir: {}}, {name: a, emptyDir: {}}]": "the name a is taken",
    "extraVolumeMounts: [{name: state, mountPath: /a}]": "state is not one of extraVolumes",
    HOST_LOG + "extraVolumeMounts: [{name: a, mountPath: /a/../host/x}]": "/host is the chart's",
    HOST_LOG + "extraVolumeMounts: [{name: a, mountPath: /a, readOnly: false}]": "mounted read-only",
    "extraArgs: [--dry]": "the chart sets --dry-run; use the value dryRun",
    "extraArgs: ['--listen=:1']": "the chart sets --listen",
    GATES + ", startupKey: a/b}": "nothing would lift a/b",
    GATES + "}\ntolerations: [{key: a, operator: Exists}]": "must tolerate netready/starting",
    "runtimeClasses: {enabled: true}\nconfig: {networks: [{name: A_1, attachment: a/a}, "
    "{name: a-1, attachment: a/b}]}": "both have the class netready-network-a-1",
    POOL + "nodeSelector: {a: b}\n    taints: {enabled: }": "config: pools[0].taints.enabled: has no value",
    POOL + "nodeSelector: {a: b}\n    taints: {soft: }": "config: pools[0].taints.soft: has no value",
    POOL + "nodeSelector: {a: b}\n    mirrorNetworkUnavailable:\n  mirrorNetworkUnavailable: true": (
        "config: pools[0].mirrorNetworkUnavailable: has no value"
    ),
}
BY_SCHEMA = {
    "metrics: {rules: {enabled: true}}": "metrics.enabled: must be true, because",
    "metrics: {dashboard: {enabled: true}}": "metrics.enabled: must be true, because",
    "updateStrategy: {rollingUpdate: {maxSurge: 10%}}": "maxSurge: must be 0, as two agents",
    "trial: {enabled: }": "trial.enabled: has no value",
    "trial: {networkPolicy: {enabled: }}": "trial.networkPolicy.enabled: has no value",
    "flowControl: {enabled: }": "flowControl.enabled: has no value",
    "dryRun: true\nloglevel: debug": "loglevel: unknown key; did you mean logLevel?",
    "dryRun: true\ntaints: {enabled: false}": "taints: unknown key; it belongs under config",
    "logLevel: DEBUG": "logLevel: 'DEBUG' is not known; did you mean debug?",
    "image: {tag: 1.2}": "image.tag: expected a string; put quotes around it",
    "metrics: {port: '20261'}": "metrics.port: expected a whole number; take the quotes off",
    "image: {tag: }": "image.tag: has no value",
    "config:": "config: has no value",
    "metrics:": "metrics: has no value",
    "canary: {interval: 1h}": "canary.interval: '1h' is not a duration from 100ms to 10m",
    "commonLabels: {app.kubernetes.io/name: a}": "is not a label's key that the chart does not set itself",
    "commonLabels: {team: a b}": "commonLabels.team: 'a b' is not a label's value",
    "extraVolumes: [{name: a, hostPath: {path: etc}}]": "[0].hostPath.path: 'etc' is not an absolute",
    "metrics: {rules: {runbookUrl: 'https://a/b#c'}}": "is not an http or https URL with no #anchor",
    "updateStrategy: {rollingUpdate: {maxUnavailable: 0}}": "maxUnavailable: 0 is less than the minimum",
    "config: {timing: {failAftr: 1s}}": "config: timing.failAftr: unknown key; did you mean failAfter?",
    "config: {timing: {failAfter: 10 S}}": "config.timing.failAfter: Helm does not take '10 S'",
    "config: {taints: }": "config: taints: has no value",
    "config: {taints: {enabled: }}": "config: taints.enabled: has no value",
    "config: {taints: {enabled: ''}}": "config: taints.enabled: expected `bool`",
    "config: {networks: [{name: a, attachment: a/a, taint: true, nodeSelector: }]}": "has no value",
    "dryRun:": "dryRun: has no value",
    "dryRun: ''": "dryRun: expected true or false",
    "nodeSelector:": "nodeSelector: has no value",
    "nodeSelector: {pool: }": "nodeSelector.pool: has no value",
    "affinity:": "affinity: has no value",
    "affinity: {nodeAffinity: }": "affinity.nodeAffinity: has no value",
    GATES + ", returningNodes: }": "implicitTolerations.returningNodes: has no value",
    POOL + "nodeSelector: {a: b}\n    taints:": "pools[0].taints: has no value",
    POOL + "nodeSelector: {a: b}\n    taints: {budget: 1}": "pools[0].taints.budget: cannot differ by pool",
    POOL + "nodeSelector: {netready/trial: 'true'}": "the agent sets netready/trial itself",
    POOL + "nodeSelector: {}": "would match every node",
}
GOOD = [
    "config: {probes: {warnOnly: [trial/new-pod, trial, canary, canary/dns, canary/peers-ipv6, canary/*]}}",
    "\ufeffdryRun: yes\r\nimage: {tag: 2030-01-01}\r\n",
    "extraArgs:\ncommonLabels:\nupdateStrategy:\ntrial: {interval: }",
    "updateStrategy: {rollingUpdate: {maxSurge: 0%}}",
    "podAnnotations:\npriorityClassName:\nprofileConfigMaps:\nprofiles:\ntolerations:",
    "dryRun: true\ncanary: {enabled: false, agentPort: 20260}",
    "preset: eks\nhostMounts: {drop: [/var/run/aws-node/], add: [/etc/kubernetes/cni]}",
    HOST_LOG + "extraVolumeMounts: [{name: a, mountPath: /hosts}]\nextraArgs: [--probe-dir, /hosts]",
    "updateStrategy: {type: OnDelete, rollingUpdate: }",
    GATES + ", startupKey: a/b}\nconfig: {taints: {startupKeys: [a/b]}}",
    POOL + "nodeSelector: {a: b}\n    timing: {failAfter: 1m}\n    taints: {enabled: false}",
    POOL + "nodeSelector: {a: b}\n    taints: {enabled: , soft: }\n  taints: {enabled: false}",
    POOL + "nodeSelector: {a: b}\n    mirrorNetworkUnavailable:\n    timing: {failAfter: }",
    (CHART / "values.yaml").read_text(),
]


def saved(texts):
    directory, flags = sandbox.scratch(), []
    for number, text in enumerate(texts):
        (directory / f"{number}.yaml").write_text(text)
        flags += ["-f", str(directory / f"{number}.yaml")]
    return flags


@cache
def helms_refusal(*texts):
    """Empty if it takes them."""
    try:
        helm("template", "netready", CHART, *saved(texts))
    except RuntimeError as refusal:
        return str(refusal)
    return ""


@pytest.fixture
def both(capsys):
    def judge(*texts):
        flags = saved(texts)
        code = main(["validate", "-o", "json", *(flags if len(texts) > 1 else flags[1:])])
        (result,) = json.loads(capsys.readouterr().out)["files"]
        assert (code, result["kind"]) == (0 if result["valid"] else 2, "Values")
        return helms_refusal(*texts), result

    return judge


@pytest.mark.parametrize("text", GOOD, ids=range(len(GOOD)))
def test_both_take(both, text):
    refusal, result = both(text)
    assert (refusal, result["errors"], result["warnings"]) == ("", [], [])


@pytest.mark.parametrize(("text", "message"), [*BY_TEMPLATES.items(), *BY_SCHEMA.items()])
def test_both_refuse(both, text, message):
    refusal, result = both(text)
    assert (message if text in BY_TEMPLATES else "schema") in refusal
    assert message in "\n".join(result["errors"])


def test_each_refusal_of_the_templates_has_a_case():
    """A new one needs its twin in commands/chart/rules.py."""
    refusals = [helms_refusal(text) for text in BY_TEMPLATES]
    source = "".join(path.read_text() for path in (CHART / "templates").iterdir())
    starts = re.findall(r'\bfail (?:\(printf )?"([^"%]+)', source)
    untested = [start for start in starts if not any(start in refusal for refusal in refusals)]
    # Only a cluster can answer that one.
    assert [start.partition(":")[0] for start in untested] == ["implicitTolerations"]


def test_files_are_laid_over_each_other(both):
    base, more = "metrics: {enabled: true}", "metrics: {rules: {enabled: true}}"
    refusal, result = both(base, more)
    assert (refusal, result["errors"]) == ("", [])
    refusal, result = both(base, more, "metrics: {enabled: false}")
    assert refusal and not result["valid"]


@pytest.mark.parametrize(
    ("base", "more"),
    [
        ("dryRun: true", "dryRun:"),
        ("nodeSelector: {pool: a}", "nodeSelector:"),
        ("nodeSelector: {pool: a}", "nodeSelector: {pool: }"),
        ("config: {taints: {enabled: false}}", "config: {taints: }"),
        ("config: {taints: {enabled: false}}", "config: {taints: {enabled: }}"),
    ],
)
def test_an_empty_value_cannot_undo_an_earlier_files_limit(both, base, more):
    refusal, result = both(base, more)
    assert "schema" in refusal
    assert "has no value" in result["errors"][0]


@pytest.mark.parametrize(
    ("text", "part", "message"),
    [
        ("config: {cni: {confDir: etc}}", "errors", "config: cni: confDir: 'etc' is neither auto nor"),
        (
            "profiles: {acme: {probes: [{name: a}]}}",
            "errors",
            "profiles.acme: probes[0]: a probe has exactly",
        ),
        ("profiles: {acme: {extends: calcio}}", "errors", "calcio"),
        ("extraArgs: [--prob-dir=/a]", "errors", "extraArgs: the agent has no flag --prob-dir; did you mean"),
        (
            POOL + "nodeSelector: {a: b}\n    probes: {disable: [node/binarys]}",
            "warnings",
            "pools[0].probes.disable: nothing built in is named node/binarys",
        ),
        ("config: {probes: {disable: [canary/peer]}}", "warnings", "canary/peer; did you mean canary/peers?"),
        (
            POOL + "nodeSelector: {a: b}\n    taints: {enabled: true}\n  taints: {enabled: false}",
            "warnings",
            "taints.budget: 30% is a share of all nodes",
        ),
    ],
)
def test_it_finds_what_helm_would_pass_on_to_the_agents(both, text, part, message):
    refusal, result = both(text)
    assert not refusal
    assert message in "\n".join(result[part])
