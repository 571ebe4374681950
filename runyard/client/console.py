"""The admin console. Anyone may list clusters and instance types, and a team's admins may see its usage."""

import time
from collections.abc import Iterator
from datetime import date
from typing import TYPE_CHECKING

from runyard.client.connection import POLL_SECONDS, Connection, Json, given, patiently
from runyard.errors import RunyardError, suggest

if TYPE_CHECKING:
    from decimal import Decimal

Day = date | str | None


class Console(Connection):
    def users(self) -> Iterator[Json]:
        return self._pages("admin/users/")

    def create_user(
        self,
        username: str,
        *,
        email: str | None = None,
        team: str | None = None,
        role: str | None = None,
        admin: bool = False,
    ) -> Json:
        """The answer's `sign_in_link` is good once, for a day."""
        body = given(username=username, email=email, team=team, role=role, admin=admin)
        return self._json("POST", "admin/users/", json=body)

    def create_sign_in_link(self, username: str) -> str:
        return self._json("POST", f"{self._user_route(username)}sign-in-link/")["sign_in_link"]

    def update_user(self, username: str, *, active: bool | None = None, admin: bool | None = None) -> Json:
        return self._json("PATCH", self._user_route(username), json=given(active=active, admin=admin))

    def team_overview(self) -> list[Json]:
        return self._json("GET", "admin/teams/")["results"]

    def clusters(self) -> list[Json]:
        return self._json("GET", "clusters/")["results"]

    def update_cluster(self, name: str, *, allows_open_ports: bool | None = None) -> Json:
        ids = {cluster["name"]: cluster["id"] for cluster in self.clusters()}
        if name not in ids:
            raise RunyardError(f'There is no cluster "{name}". {suggest(name, ids)}')
        return self._json("PATCH", f"clusters/{ids[name]}/", json=given(allows_open_ports=allows_open_ports))

    def instances(self, *, cluster: str | None = None) -> list[Json]:
        return self._json("GET", "instances/", params=given(cluster=cluster))["results"]

    def create_instance(
        self,
        name: str,
        *,
        cpus: int,
        memory: int | str | None = None,
        gpus: int | None = None,
        gpu_kind: str | None = None,
        cluster: str | None = None,
        options: Json | None = None,
    ) -> Json:
        """`memory` is bytes, or a size such as "8GiB". `options` are for Slurm or Kubernetes."""
        size = given(cpus=cpus, memory_bytes=memory, gpus=gpus, gpu_kind=gpu_kind)
        return self._json(
            "POST", "instances/", json=given(name=name, cluster=cluster, options=options) | size
        )

    def update_instance(
        self,
        name: str,
        *,
        cpus: int | None = None,
        memory: int | str | None = None,
        gpus: int | None = None,
        gpu_kind: str | None = None,
        offered: bool | None = None,
        reset: bool = False,
        cluster: str | None = None,
        options: Json | None = None,
    ) -> Json:
        """With `reset`, its size follows the hardware again."""
        body = given(
            cpus=cpus,
            memory_bytes=memory,
            gpus=gpus,
            gpu_kind=gpu_kind,
            offered=offered,
            reset=reset,
            options=options,
        )
        return self._json("PATCH", self._instance_route(name, cluster), json=body)

    def set_instance_price(
        self, name: str, hourly_price: "float | Decimal | str | None", *, cluster: str | None = None
    ) -> Json:
        """None clears it."""
        body = {"hourly_price": None if hourly_price is None else str(hourly_price)}
        return self._json("PATCH", f"{self._instance_route(name, cluster)}price/", json=body)

    def delete_instance(self, name: str, *, cluster: str | None = None) -> None:
        self._request("DELETE", self._instance_route(name, cluster))

    def storage_usage(self) -> Json:
        """Bytes by team, as they were at `measured_at`."""
        return self._json("GET", "admin/storage/")

    def measure_storage(self, *, wait: bool = True) -> Json:
        report = self._json("POST", "admin/storage/measure/")
        while wait and report["measuring"]:
            time.sleep(POLL_SECONDS)
            report = patiently(self.storage_usage)
        return report

    def retention(self) -> Json:
        return self._json("GET", "admin/retention/")

    def preview_retention(self, days: int | None, *, team: str | None = None, inherit: bool = False) -> Json:
        """What `set_retention` with the same arguments would delete now."""
        return self._json("GET", "admin/retention/preview/", params=_rule(days, team, inherit))

    def set_retention(self, days: int | None, *, team: str | None = None, inherit: bool = False) -> Json:
        """No days is for ever, and no team the server's default. With `inherit` a team follows that."""
        return self._json("POST", "admin/retention/", json=_rule(days, team, inherit))

    def usage(
        self, since: Day = None, until: Day = None, *, by: str = "both", team: str | None = None
    ) -> Json:
        """GPU-hours, CPU-hours and jobs by "team", "user" or "both". Both days are included, in UTC."""
        return self._json("GET", "usage/", params=given(since=since, until=until, by=by, team=team))

    def usage_csv(
        self, since: Day = None, until: Day = None, *, by: str = "both", team: str | None = None
    ) -> bytes:
        query = given(since=since, until=until, by=by, team=team)
        return self._request("GET", "usage.csv", params=query).content

    def _user_route(self, username: str) -> str:
        ids = {user["username"]: user["id"] for user in self.users()}
        if username not in ids:
            raise RunyardError(f'There is no user "{username}". {suggest(username, ids)}')
        return f"admin/users/{ids[username]}/"

    def _instance_route(self, name: str, cluster: str | None) -> str:
        known = self.instances(cluster=cluster)
        found = [instance for instance in known if instance["name"] == name]
        if not found:
            names = [instance["name"] for instance in known]
            raise RunyardError(f'There is no instance type "{name}". {suggest(name, names)}'.strip())
        if len(found) > 1:
            raise RunyardError(f'Several clusters have an instance type "{name}". Name the cluster.')
        return f"instances/{found[0]['id']}/"


def _rule(days: int | None, team: str | None, inherit: bool) -> Json:
    if team is not None and not team.strip():  # in a query that would stand for every team
        raise RunyardError("The team's name is empty. Leave it out to mean the server's default.")
    return given(days=days, team=team, inherit=inherit)
