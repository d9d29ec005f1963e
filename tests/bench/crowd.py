"""Many real agents in one process, each for a Node of its own: crowd.py KUBECONFIG HOST_ROOT NAME..."""

import asyncio
import resource
import sys

from netready.config.reloading import ConfigFile
from netready.daemon.agent import Agent, Options
from netready.daemon.trials import TrialOptions
from netready.engine.formats import parse_settings
from netready.kube.client import Api
from netready.kube.credentials import Kubeconfig


async def main(kubeconfig, host_root, *names):
    credentials = Kubeconfig(kubeconfig)
    await credentials.load()

    async def run(name):
        async with Api(credentials) as api:
            options = Options(
                name,
                host_root,
                probe_dirs=(),
                state_dir=None,
                listen=("127.0.0.1", 0),
                metrics_listen=None,
                canary_listen=None,
                dry_run=False,
                trial_listen=None,
                trials=TrialOptions(10, None),
                watch_pods=False,
                labelled_profiles=False,
            )
            await Agent(options, ConfigFile(None, None, False, parse_settings), api).run()

    async with asyncio.TaskGroup() as group:
        for name in names:
            group.create_task(run(name))
            await asyncio.sleep(0.05)


resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
asyncio.run(main(*sys.argv[1:]))
