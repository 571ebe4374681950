from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from runyard.client.connection import Connection, Json, as_dict, given

if TYPE_CHECKING:
    from runyard.spec import JobSpec


class Preflight(Connection):
    def check(self, spec: "JobSpec | Mapping[str, Any]") -> Json:
        """Its `warnings`, and what is `unchecked`. Queues nothing, but raises where `submit` would."""
        data = as_dict(spec)
        return self._json("POST", "specs/check/", json=data | given(team=self._team(data.get("team"))))
