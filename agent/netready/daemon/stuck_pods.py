"""For --watch-pods: notices a pod on this node that has been waiting for its network.

A pod that waits for a volume or an image looks the same, so this starts a trial and raises no suspicion.
"""

import asyncio
import time
from collections.abc import Callable

from netready.host.adds import HANGS_AFTER
from netready.kube.client import Api
from netready.kube.follow import Follower
from netready.policy.trials.objects import Pod
from netready.util.pacing import Alarm


class StuckPods:
    def __init__(self, api: Api, node_name: str, on_stuck: Callable[[], None]) -> None:
        self._alarm = Alarm()
        self._on_stuck = on_stuck
        selector = {"fieldSelector": f"spec.nodeName={node_name},status.phase=Pending"}
        self._follower = Follower(api, "/api/v1/pods", selector, Pod, self._alarm.ring)

    async def run(self) -> None:
        await asyncio.gather(self._follower.run(), self._notice())

    async def _notice(self) -> None:
        # By uid, when each waiting pod counts as stuck. None once it has been reported.
        due: dict[str, float | None] = {}
        while True:
            now = time.monotonic()
            pods = (pod for pod in self._follower.objects if pod.awaits_network and pod.component != "trial")
            due = {pod.metadata.uid: due.get(pod.metadata.uid, now + HANGS_AFTER) for pod in pods}
            if stuck := [uid for uid, at in due.items() if at and at <= now]:
                due |= dict.fromkeys(stuck)
                self._on_stuck()
            await self._alarm.wait(min((at - now for at in due.values() if at), default=None))
