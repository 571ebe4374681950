from collections.abc import Mapping
from typing import Any

from runyard.client.connection import Connection, Json, as_text, given


class Pretraining(Connection):
    def plan_pretraining(self, file: str | Mapping[str, Any]) -> Json:
        """`{spec, instance, estimate, warnings}` for a pretraining file's text or keys. `submit` the spec."""
        return self._json("POST", "pretraining/plan/", json=given(text=as_text(file), team=self.default_team))
