"""Many real agents in one process, each for a Node of its own: crowd.py DIRECTORY HOST_ROOT TURNS NAME...

The directory holds kubeconfig, config.yaml and profiles/. The file `stalls` is written there.
If it has the file `paths`, each agent has a stand-in canary, whose paths are dead unless that file is empty.
"""

import asyncio
import gc
import os
import resource
import sys
import time

from netready.daemon.agent import Agent, AgentOptions
from netready.engine.formats import parse_settings
from netready.kube.client import Api
from netready.kube.credentials import Kubeconfig
from netready.profiles.reloading import ConfigFile
from netready.proof.agent.canary import ProofOptions
from netready.proof.agent.dependencies import Needs
from netready.proof.agent.rounds import PodCaller
from netready.proof.agent.trials import TrialOptions
from netready.proof.pod.orders import Dialled, Replies


async def main(stalls, directory, host_root, turns, *names):
    credentials = Kubeconfig(f"{directory}/kubeconfig")
    await credentials.load()

    started, has_canary = asyncio.Queue(), os.path.exists(f"{directory}/paths")  # noqa: ASYNC240

    async def run(name):
        async with Api(credentials) as api:
            options = AgentOptions(
                name,
                host_root,
                probe_dirs=(f"{directory}/profiles",),
                state_dir=None,
                listen=("127.0.0.1", 0),
                metrics_listen=None,
                dry_run=False,
                proof=ProofOptions(has_canary=has_canary, interval=5, needs=Needs()),
                trials=TrialOptions(int(turns), None, ""),
                labelled_profiles=True,
            )
            config = ConfigFile(f"{directory}/config.yaml", None, False, parse_settings)
            started.put_nowait(agent := Agent(options, config, api))
            await agent.run()

    async with asyncio.TaskGroup() as group:
        for name in names:
            group.create_task(run(name))
            # One after another, or on a slow machine their first requests would time out.
            agent = await started.get()
            while not agent.publisher.written_at:  # noqa: ASYNC110
                await asyncio.sleep(0.01)
        # A collection would stop all agents at once, and bunch their requests as no fleet's are.
        gc.disable()
        await record_stalls(stalls)


async def answer_as_a_pod(caller, planned):
    """One process cannot make the packets of hundreds of canaries."""
    is_dead = os.path.getsize(f"{sys.argv[1]}/paths") > 0  # noqa: ASYNC240
    await asyncio.sleep(planned.timeout * is_dead)
    caller.from_node.add(Dialled(1, completed=1), planned.began)
    caller.answers, caller.answered_at = Replies(heard={} if is_dead else {"a peer": 0}), time.monotonic()
    for dial, take in planned.by_pod + planned.by_node:
        worked = dial.tries * (not is_dead)
        take(Dialled(dial.tries, worked, 0, worked, 0, 2 * dial.tries, dial.tries - worked, 0.1))


async def record_stalls(stalls):
    """When all agents probe at once, they keep each other waiting. Their requests then leave in a bunch."""
    while True:
        started = time.time()
        await asyncio.sleep(0.05)
        if (took := time.time() - started) > 0.2:
            print(started, took, file=stalls)


PodCaller.run = answer_as_a_pod
resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
with open(f"{sys.argv[1]}/stalls", "w", buffering=1) as file:
    asyncio.run(main(file, *sys.argv[1:]))
