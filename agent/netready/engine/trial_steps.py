"""The steps that judge by real pods."""

from collections.abc import Iterator
from functools import partial

from netready import names
from netready.engine.step import Step
from netready.names import Condition
from netready.probes import trial
from netready.probes.context import Context


def steps(context: Context) -> Iterator[Step]:
    wanted = []
    if context.host.has_trials():
        wanted += [
            (names.ADDS_PROBE, Condition.CNI_PLUGIN, trial.adds),
            (names.SANDBOX_PROBE, Condition.CNI_PLUGIN, trial.sandbox),
            (names.NEW_POD_PROBE, Condition.CONNECTIVITY, trial.new_pod),
        ]
    if context.host.has_trials() or context.host.has_canary():
        wanted.append(("trial/first-pod", Condition.CNI_PLUGIN, trial.first_pod))
    for name, condition, run in wanted:
        yield Step(name, name, condition, partial(run, context), vouches=name != names.ADDS_PROBE)
