"""Turns the agent's and the controller's state into Prometheus metrics. docs/monitoring.md lists them."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple, get_args

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from netready.model import ZONE_LABEL, Grade, Json
from netready.policy.taints import is_steered, network_taints, scope_taints, startup_keys_on
from netready.profiles.settings import Settings
from netready.proof.reports import Phase
from netready.util.timetext import parse_timestamp

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_TRIAL_RESULTS = ("passed", "failed", "inconclusive")

# A metric's samples map each tuple of label values to a number.
Samples = Mapping[Any, float]


class _Collector:
    def __init__(self, status: Json, counters: Json) -> None:
        self._status, self._counters = status, counters
        self._settings: Settings = counters["settings"]

    def collect(self) -> Iterator[Metric]:
        families = self._agent, self._verdicts, self._probes, self._taints, self._budget
        for family in (*families, self._paths, self._trials):
            yield from family()

    def _agent(self) -> Iterator[Metric]:
        status, counters, publishing = self._status, self._counters, self._status["publishing"]
        identity = {(status["version"], status["node"]): 1}
        yield _gauge("info", "The agent's version and its node", ("version", "node"), identity)
        mode = "taints" if self._settings.taints.enabled and not counters["frozen"] else "conditions"
        mode = "dry-run" if publishing["state"] == "dry-run" else mode
        yield _one_of(
            "mode", "1 for dry-run, conditions or taints", "mode", ("dry-run", "conditions", "taints"), mode
        )
        pools = {(name,): 1 for name in status["pools"]}
        yield _gauge("pool", "1 for each of the config's pools that the node is in", ("pool",), pools)
        yield _single(
            "config_problems", "Config files and profiles that could not be used", len(status["problems"])
        )
        yield _single(
            "publishing_failing", "1 while the Node cannot be read or written", bool(publishing["error"])
        )
        yield _single(
            "last_publish_timestamp_seconds",
            "When the Node was last written",
            parse_timestamp(publishing["lastWrite"]),
        )
        errors = {(str(code),): count for code, count in ({0: 0} | counters["apiErrors"]).items()}
        yield _counter("api_errors", "Failed requests by HTTP status; 0 for no answer", ("code",), errors)

    def _verdicts(self) -> Iterator[Metric]:
        counters, conditions = self._counters, self._status["conditions"]
        yield _single("ready", "1 if PodNetworkReady is True", self._status["ready"] is True)
        yield _gauge(
            "condition",
            "1 for the status that each condition has",
            ("condition", "status"),
            {(c["type"], s): c["status"] == s for c in conditions for s in ("True", "False", "Unknown")},
        )
        unmet = [condition for condition in conditions if condition["status"] != "True"]
        yield _gauge(
            "reason",
            "1 for the reason of each condition that is not True",
            ("condition", "status", "reason"),
            {(c["type"], c["status"], counters["reasonLabel"](c["reason"])): 1 for c in unmet},
        )
        yield _single(
            "time_to_ready_seconds", "From the agent's start to its first True", counters["timeToReady"]
        )
        # Each counter is exported at 0 from the start, or Prometheus's increase() would miss the first
        # change.
        counts = dict.fromkeys([*(condition["type"] for condition in conditions), *self._taint_keys()], 0)
        transitions = {(name,): count for name, count in (counts | counters["transitions"]).items()}
        yield _counter("transitions", "Changes of each condition and taint", ("name",), transitions)

    def _probes(self) -> Iterator[Metric]:
        counters, probes = self._counters, self._status["probes"]
        yield _gauge(
            "probe_result",
            "1 for the result that each probe has",
            ("probe", "condition", "result"),
            {(p["name"], p["condition"], g.value): p["result"] == g for p in probes for g in Grade},
        )
        unwell = [probe for probe in probes if probe["result"] in (Grade.WARN, Grade.FAIL)]
        yield _gauge(
            "probe_reason",
            "1 for the reason of each probe that warns or fails",
            ("probe", "result", "reason"),
            {(p["name"], p["result"], counters["reasonLabel"](p["reason"])): 1 for p in unwell},
        )
        durations = {(name,): seconds for name, seconds in counters["probeSeconds"].items()}
        yield _gauge("probe_duration_seconds", "How long each probe last took", ("probe",), durations)

    def _taints(self) -> Iterator[Metric]:
        settings, node, until = self._settings, self._counters["node"], self._status["overrideUntil"]
        present = {taint["key"] for taint in self._status["taints"] if taint["state"] == "present"}
        carried = {(key,): key in present for key in (*self._taint_keys(), *present)}
        yield _gauge("taint", "1 if the Node carries the taint", ("key",), carried)
        kinds = {
            ("fault",): bool(node) and any(taint.is_on(node) for taint in scope_taints(settings)),
            ("suspect",): bool(node) and is_steered(node, settings),
            ("startup",): bool(node and startup_keys_on(node, settings)),
            ("network",): bool(node) and any(taint.is_on(node) for taint in network_taints(settings)),
        }
        yield _gauge(
            "tainted", "1 for a fault, suspect, startup or network taint, by any key", ("kind",), kinds
        )
        yield _single("override", "1 while an override keeps taints off", bool(until))
        yield _single("override_until_timestamp_seconds", "When the override ends", parse_timestamp(until))

    def _taint_keys(self) -> list[str]:
        taints = self._settings.taints
        return [*taints.keys.by_scope().values(), taints.keys.suspect, *taints.all_startup_keys]

    def _budget(self) -> Iterator[Metric]:
        status, taints, holds = self._status, self._settings.taints, self._counters["budgetHolds"]
        # The taint budget is exported as configured, in nodes or in percent. Turning a percentage into a
        # count takes the number of agents, which an agent reads only when it is about to taint its node.
        limit = (
            {("nodes",): int(taints.budget)}
            if taints.budget_share is None
            else {("percent",): taints.budget_share}
        )
        yield _gauge("budget_limit", "taints.budget, in nodes or in percent", ("unit",), limit)
        yield _single(
            "budget_slot", "1 while the node holds a slot", bool(status["publishing"]["budgetSlot"])
        )
        held_back = any(taint["state"] == "held back" for taint in status["taints"])
        yield _single("budget_held_back", "1 while the budget keeps a taint off", held_back)
        yield _counter("budget_holds", "Times that the budget kept a taint off", (), {(): holds})

    def _paths(self) -> Iterator[Metric]:
        node = self._counters["node"]
        zone = (node["metadata"].get("labels") or {}).get(ZONE_LABEL, "") if node else ""
        totals = {
            (zone, theirs, f"IPv{family}"): one for (theirs, family), one in self._counters["paths"].items()
        }
        segments = {key: one.segments for key, one in totals.items()}
        yield _counter(
            "path_segments",
            "TCP segments that the canary's tries with its peers needed",
            ("zone", "peer_zone", "family"),
            segments,
        )
        lost = {key: one.lost for key, one in totals.items()}
        yield _counter(
            "path_lost_segments",
            "Those of the segments that were lost",
            ("zone", "peer_zone", "family"),
            lost,
        )
        trips = {key: one.round_trips for key, one in totals.items()}
        yield _counter(
            "path_round_trips",
            "Round trips that the canary has timed",
            ("zone", "peer_zone", "family"),
            trips,
        )
        seconds = {key: one.round_trip_seconds for key, one in totals.items()}
        yield _counter(
            "path_round_trip_seconds",
            "The sum of those round-trip times",
            ("zone", "peer_zone", "family"),
            seconds,
        )

    def _trials(self) -> Iterator[Metric]:
        trial, overruled = self._status["trial"] or {}, self._status["overruled"]
        yield _one_of(
            "trial", "1 for the phase of the latest trial", "phase", get_args(Phase), trial.get("phase")
        )
        yield _single(
            "trial_timestamp_seconds",
            "When the latest trial entered its phase",
            parse_timestamp(trial.get("time")),
        )
        results = {(result,): self._counters["trials"][result] for result in _TRIAL_RESULTS}
        yield _counter("trials", "Trials: passed, failed or inconclusive", ("result",), results)
        yield _single("overruled_probes", "Failing probes that a trial pod has overruled", len(overruled))


def render(status: Json, counters: Json) -> bytes:
    return generate_latest(_Collector(status, counters))


class ControllerState(NamedTuple):
    leading: bool
    in_sync: bool
    pass_seconds: float | None
    backlog: int
    decisions: Mapping[str, int]
    duty_failures: Mapping[str, int]
    api_errors: Mapping[int, int]

    def collect(self) -> Iterator[Metric]:
        yield _single("controller_leading", "1 while this replica holds the Lease", self.leading)
        yield _single("controller_in_sync", "1 while it leads and all its watches work", self.in_sync)
        yield _single("controller_pass_duration_seconds", "How long the last pass took", self.pass_seconds)
        yield _single("controller_backlog", "Objects that wait for a write", self.backlog)
        decisions = {(reason,): count for reason, count in self.decisions.items()}
        yield _counter("controller_decisions", "Decisions by their Event's reason", ("reason",), decisions)
        failures = {(duty,): count for duty, count in self.duty_failures.items()}
        yield _counter("controller_duty_failures", "Passes in which a duty failed", ("duty",), failures)
        errors = {(str(code),): count for code, count in {0: 0, **self.api_errors}.items()}
        yield _counter("controller_api_errors", "Failed requests by HTTP status", ("code",), errors)


def render_controller(state: ControllerState) -> bytes:
    return generate_latest(state)


def _filled(family: GaugeMetricFamily | CounterMetricFamily, samples: Samples) -> Metric:
    for labels, value in samples.items():
        family.add_metric(labels, float(value))
    return family


def _gauge(name: str, meaning: str, labels: Iterable[str], samples: Samples) -> Metric:
    return _filled(GaugeMetricFamily(f"netready_{name}", meaning, labels=list(labels)), samples)


def _single(name: str, meaning: str, value: float | None) -> Metric:
    return _gauge(name, meaning, (), {} if value is None else {(): value})


def _one_of(name: str, meaning: str, label: str, choices: Iterable[str], chosen: str | None) -> Metric:
    return _gauge(name, meaning, (label,), {(choice,): choice == chosen for choice in choices})


def _counter(name: str, meaning: str, labels: Iterable[str], samples: Samples) -> Metric:
    return _filled(CounterMetricFamily(f"netready_{name}", meaning, labels=list(labels)), samples)
