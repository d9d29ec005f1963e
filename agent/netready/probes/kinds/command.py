"""What does a command say? It speaks node-problem-detector's protocol."""

from netready.host.facts import TIMED_OUT, Pace
from netready.model import Result, failed, passed, unknown
from netready.probes.context import Context
from netready.profile.kinds import ExecProbe


def execute(context: Context, probe: ExecProbe) -> Result:
    command = tuple(map(context.expand, probe.command))
    env = {name: context.expand(value) for name, value in probe.env.items()}
    ended = context.host.execute(command, env, context.timeout, Pace.every(context.pace.good))
    program, message = command[0], ended.stdout.strip()
    if ended.code == 0:
        return passed(message or f"{program} succeeds")
    if ended.code == 1:
        remedy = f"Run {program} in the agent's pod to see more."
        return failed(
            "CommandFailed", message or f"{program} reports a fault", remedy, command=program, exitCode=1
        )
    if ended.error == TIMED_OUT:
        return unknown("TimedOut", f"{program} did not end within {context.timeout:g}s", command=program)
    if ended.code is None:
        remedy = (
            "The command must exist in the agent's own file system; the host's files are under the host root."
        )
        return unknown("CommandNotRun", f"cannot run {program}: {ended.error}", remedy, command=program)
    how = f"signal {-ended.code}" if ended.code < 0 else f"exit code {ended.code}"
    return unknown(
        "CommandUndecided", message or f"{program} ended with {how}", command=program, exitCode=ended.code
    )
