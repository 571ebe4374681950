"""The server's folders as parts of claims, and the launch as a pod sees it."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from jobs.executors.engines.engine import Refused
from jobs.executors.engines.gang import Gang
from jobs.executors.engines.kubernetes.api import Json
from jobs.executors.engines.settings import KubernetesSettings
from training.supervisor.hosted import places
from training.supervisor.launch import Launch, Mount, Peer, Requirements
from training.supervisor.outputs import can_be_mounted
from training.supervisor.paths import is_within, overlap
from training.supervisor.spool import Spool

_LOCAL = {"name": "local", "mountPath": places.LOCAL}


class Volumes:
    """Notes which claims its mounts have used."""

    def __init__(self, settings: KubernetesSettings, home: Path, gang: Gang, launch: Launch) -> None:
        self._claims = {str(home): settings.claim, **settings.other_claims}
        self._launch, self._used = launch, list[str]()
        spool = self._mount(str(gang.folder), places.SPOOL, writable=True)
        spool["subPathExpr"] = f"{spool.pop('subPath')}/replica-$({places.INDEX_VARIABLE})"
        self._shared = [spool, _LOCAL]

    def of_init_container(self) -> list[Json]:
        mounts = [*self._shared, {"name": "kit", "mountPath": places.KIT}, _secrets("delivery")]
        if (code := self._launch.code) and code.archive:
            mounts.append(self._mount(code.archive, places.CODE_SOURCE))
        elif code:
            mounts.append(self._mount(code.mirrors, places.CODE_MIRRORS, writable=True))
            if code.repository.startswith("/"):
                mounts.append(self._mount(code.repository, code.repository))
        return mounts

    def of_job(self) -> list[Json]:
        launch = self._launch
        given = [Mount(launch.cache, places.CACHE, True, ""), launch.results, *launch.mounts]
        for mount in launch.mounts:
            if any(is_within(hidden, mount.source) for hidden in launch.hidden):
                raise Refused(f"{mount.source} holds the server's own files, so no pod may mount it.")
        mounts = [
            *self._shared,
            {"name": "kit", "mountPath": places.KIT, "readOnly": True},
            {"name": "shared-memory", "mountPath": "/dev/shm"},
            _secrets("job"),
            *(self._mount(mount.source, mount.target, mount.writable) for mount in given),
        ]
        if launch.code:
            mounts.append(_LOCAL | {"mountPath": launch.code.target, "subPath": places.DELIVERED_CODE})
        for number, path in enumerate(self._outputs([mount["mountPath"] for mount in mounts])):
            mounts.append(_LOCAL | {"mountPath": path, "subPath": f"output-{number}"})
        return mounts

    def volumes(self, secret: str, shared_memory: int) -> list[Json]:
        """Call it after the two above."""
        claims = [
            {"name": f"claim-{number}", "persistentVolumeClaim": {"claimName": claim}}
            for number, claim in enumerate(self._used)
        ]
        file = os.path.basename(places.SECRETS_FILE)
        secrets = [
            {
                "name": f"{key}-secrets",
                "secret": {"secretName": secret, "items": [{"key": key, "path": file}]},
            }
            for key in ("delivery", "job")
        ]
        return [
            *claims,
            *secrets,
            *({"name": name, "emptyDir": {}} for name in ("local", "kit")),
            {"name": "shared-memory", "emptyDir": {"medium": "Memory", "sizeLimit": str(shared_memory)}},
        ]

    def _outputs(self, taken: list[str]) -> Iterator[str]:
        """The server's user cannot make these in the image."""
        for output in self._launch.outputs:
            path = os.path.normpath(os.path.join(self._launch.workdir, output))
            is_free = not output.startswith("~") and not any(overlap(path, other) for other in taken)
            if path.startswith("/") and is_free and can_be_mounted(path, self._launch):
                taken.append(path)
                yield path

    def _mount(self, source: str, target: str, writable: bool = False) -> Json:
        folder = max((each for each in self._claims if is_within(source, each)), key=len, default=None)
        if folder is None:
            raise Refused(f"No claim of the cluster holds {source}. An admin can name one in other_claims.")
        if (claim := self._claims[folder]) not in self._used:
            self._used.append(claim)
        mount: Json = {"name": f"claim-{self._used.index(claim)}", "mountPath": target}
        if (part := os.path.relpath(source, folder)) != ".":
            mount["subPath"] = part
        return mount if writable else mount | {"readOnly": True}


def _secrets(key: str) -> Json:
    return {"name": f"{key}-secrets", "mountPath": places.SECRETS, "readOnly": True}


def as_in_pod(gang: Gang, launch: Launch) -> Launch:
    def in_place(mount: Mount) -> Mount:
        return replace(mount, source=mount.target)

    code, wanted = launch.code, launch.requirements
    return replace(
        launch,
        results=in_place(launch.results),
        mounts=[in_place(mount) for mount in launch.mounts],
        cache=places.CACHE,
        code=code and replace(code, archive=code.archive and places.CODE_SOURCE, mirrors=places.CODE_MIRRORS),
        # The job can write there, so it is not the store that the server prunes and other jobs trust.
        requirements=wanted and Requirements(wanted.path, f"{places.CACHE}/environments"),
        peers=[
            Peer(f"{gang.name}-{index}.{gang.name}", peer.port) for index, peer in enumerate(launch.peers)
        ],
        isolation="none",
        # The pod is that network, and the supervisor need make none.
        own_network=False,
        env={**({"RUNYARD_OWN_NETWORK": "1"} if launch.own_network else {}), **launch.env},
        hidden=[],
        fence=str(Spool(places.SPOOL).fence),
    )
