import json
import os
from collections.abc import Mapping
from typing import Any

from runyard.client.connection import Connection, Json, given


class Pretraining(Connection):
    def plan_pretraining(self, file: str | Mapping[str, Any]) -> Json:
        """`{spec, instance, estimate, warnings}` for a pretraining file's text or keys. `submit` the spec."""
        text = file if isinstance(file, str) else json.dumps(file, default=os.fspath)
        return self._json("POST", "pretraining/plan/", json=given(text=text, team=self.default_team))
