"""The status as Prometheus metrics. docs/debugging.md lists them."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, get_args

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from netready.host.trial import Phase
from netready.model import Grade, Json
from netready.util.timetext import parse_timestamp

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

# By the tuple of label values.
Samples = Mapping[Any, float]


class _Collector:
    def __init__(self, status: Json, counters: Json) -> None:
        self._status, self._counters = status, counters

    def collect(self) -> Iterator[Metric]:
        status, counters = self._status, self._counters
        yield _gauge(
            "info",
            "The agent's version and its node",
            ("version", "node"),
            {(status["version"], status["node"]): 1},
        )
        yield _single("ready", "1 if PodNetworkReady is True", status["ready"] is True)
        yield _gauge(
            "condition",
            "1 for the status that each condition has",
            ("condition", "status"),
            {
                (c["type"], s): c["status"] == s
                for c in status["conditions"]
                for s in ("True", "False", "Unknown")
            },
        )
        present = {taint["key"] for taint in status["taints"] if taint["state"] == "present"}
        yield _gauge(
            "taint",
            "1 if the Node carries the taint",
            ("key",),
            {(k,): k in present for k in (*counters["taintKeys"], *present)},
        )
        yield _gauge(
            "probe_result",
            "1 for the result that each probe has",
            ("probe", "condition", "result"),
            {(p["name"], p["condition"], g.value): p["result"] == g for p in status["probes"] for g in Grade},
        )
        durations = {(name,): seconds for name, seconds in counters["probeSeconds"].items()}
        yield _gauge("probe_duration_seconds", "How long each probe last took", ("probe",), durations)
        yield _single(
            "time_to_ready_seconds", "From the agent's start to its first True", counters["timeToReady"]
        )
        yield _single(
            "budget_held_back",
            "1 while the budget keeps a taint off",
            any(t["state"] == "held back" for t in status["taints"]),
        )
        phase = (status["trial"] or {}).get("phase")
        yield _gauge(
            "trial",
            "1 for the phase of the latest trial",
            ("phase",),
            {(one,): one == phase for one in get_args(Phase)},
        )
        yield _single(
            "overruled_probes", "Failing probes that a trial pod has overruled", len(status["overruled"])
        )
        yield _single(
            "config_problems", "Config files and profiles that could not be used", len(status["problems"])
        )
        yield _single(
            "publishing_failing",
            "1 while the Node cannot be read or written",
            bool(status["publishing"]["error"]),
        )
        yield _single(
            "last_publish_timestamp_seconds",
            "When the Node was last written",
            parse_timestamp(status["publishing"]["lastWrite"]),
        )
        yield _counter(
            "budget_holds", "Times that the budget kept a taint off", (), {(): counters["budgetHolds"]}
        )
        errors = {(str(code),): count for code, count in ({0: 0} | counters["apiErrors"]).items()}
        yield _counter("api_errors", "Failed requests by HTTP status; 0 for no answer", ("code",), errors)
        transitions = {(name,): count for name, count in counters["transitions"].items()}
        yield _counter("transitions", "Changes of each condition and taint", ("name",), transitions)


def render(status: Json, counters: Json) -> bytes:
    return generate_latest(_Collector(status, counters))


def _filled(family: GaugeMetricFamily | CounterMetricFamily, samples: Samples) -> Metric:
    for labels, value in samples.items():
        family.add_metric(labels, float(value))
    return family


def _gauge(name: str, meaning: str, labels: Iterable[str], samples: Samples) -> Metric:
    return _filled(GaugeMetricFamily(f"netready_{name}", meaning, labels=list(labels)), samples)


def _single(name: str, meaning: str, value: float | None) -> Metric:
    return _gauge(name, meaning, (), {} if value is None else {(): value})


def _counter(name: str, meaning: str, labels: Iterable[str], samples: Samples) -> Metric:
    return _filled(CounterMetricFamily(f"netready_{name}", meaning, labels=list(labels)), samples)
