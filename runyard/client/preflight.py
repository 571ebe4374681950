from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from runyard.client.connection import Connection, Json

if TYPE_CHECKING:
    from runyard.spec import JobSpec


class Preflight(Connection):
    def check(self, spec: "JobSpec | Mapping[str, Any]") -> Json:
        """Its `warnings`, and what is `unchecked`. Queues nothing, but raises where `submit` would."""
        return self._json("POST", "specs/check/", json=self._with_team(spec))
