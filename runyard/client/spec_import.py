from runyard.client.connection import Connection, Json, given


class SpecImport(Connection):
    def import_spec(self, text: str) -> Json:
        """`{spec, warnings}` for a command or file of NGC, FlexAI, Perian or MosaicML. Launches nothing."""
        return self._json("POST", "specs/import/", json=given(text=text, team=self.default_team))
