"""Nodes and quotas, for server admins."""

from types import EllipsisType
from urllib.parse import quote

from runyard.client.connection import Connection, Json, given
from runyard.errors import RunyardError, suggest


class Fleet(Connection):
    def fleet(self) -> list[Json]:
        """Every node, with its state."""
        return self._json("GET", "admin/nodes/")["results"]

    def add_node(self, name: str, *, cluster: str | None = None) -> Json:
        """The answer's `token` is shown only now."""
        return self._json("POST", "admin/nodes/", json=given(name=name, cluster=cluster))

    def drain_node(self, name: str, drained: bool = True) -> Json:
        return self._json("PATCH", self._node_route(name), json={"drained": drained})

    def replace_node_token(self, name: str) -> str:
        return self._json("POST", f"{self._node_route(name)}token/")["token"]

    def remove_node(self, name: str) -> None:
        self._request("DELETE", self._node_route(name))

    def set_quota(
        self, team: str, *, gpus: int | EllipsisType | None = ..., cpus: int | EllipsisType | None = ...
    ) -> Json:
        """None is no limit. One that is left out stays as it is."""
        changes = {key: most for key, most in (("gpu_quota", gpus), ("cpu_quota", cpus)) if most is not ...}
        return self._json("PATCH", f"admin/teams/{quote(team, safe='')}/quota/", json=changes)

    def _node_route(self, name: str) -> str:
        ids = {node["name"]: node["id"] for node in self.fleet()}
        if name not in ids:
            raise RunyardError(f'There is no node "{name}". {suggest(name, ids)}')
        return f"admin/nodes/{ids[name]}/"
