from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from runyard.client.connection import Connection, Json, PathLike, as_dict, given
from runyard.errors import RunyardError, suggest

if TYPE_CHECKING:
    from runyard.spec import JobSpec


class Templates(Connection):
    """A `scope` is personal, team or built-in."""

    def templates(self, *, team: str | None = None, scope: str | None = None) -> Iterator[Json]:
        return self._pages("templates/", team=team, scope=scope)

    def template(self, name: str, *, team: str | None = None, scope: str | None = None) -> Json:
        """Of several by that name: your own, else the team's, else another team's, else the built-in one.

        With `team`, other teams' templates do not count.
        """

        def candidates(**filters: str) -> list[Json]:
            found = self._pages("templates/", scope=scope, **filters)
            return [each for each in found if not team or each["team"] in (team, None)]

        def rank(template: Json) -> int:
            if template["scope"] == "team":
                return 1 if template["team"] == self._team(team) else 2
            return 0 if template["scope"] == "personal" else 3

        found = [each for each in candidates(name=name) if each["name"] == name.strip()]
        if not found:
            advice = suggest(name, dict.fromkeys(each["name"] for each in candidates()))
            raise RunyardError(f'There is no template "{name}". {advice or "See `runyard template list`."}')
        best = [each for each in found if rank(each) == min(map(rank, found))]
        if len(best) > 1:
            teams = " or ".join(sorted(each["team"] for each in best))
            raise RunyardError(f'Several of your teams have a template "{name}". Name the team: {teams}.')
        return best[0]

    def save_template(
        self,
        name: str,
        spec: "JobSpec | Mapping[str, Any]",
        *,
        team: str | None = None,
        personal: bool = False,
        replace: bool = False,
    ) -> Json:
        """The answer's `warnings` say what keeps it from being launched as it is."""
        data = as_dict(spec)
        team = team if personal else self._team(team or data.get("team"))
        body = given(name=name, spec=data, team=team, scope=_scope(personal), replace=replace)
        return self._json("POST", "templates/", json=body)

    def update_template(
        self,
        name: str,
        *,
        team: str | None = None,
        scope: str | None = None,
        new_name: str | None = None,
        spec: "JobSpec | Mapping[str, Any] | None" = None,
        personal: bool | None = None,
    ) -> Json:
        """`team` and `scope` say which template is meant. `personal=False` gives it to the team."""
        if personal is False and not scope:  # then `team` is where it goes
            scope = self.template(name, team=team)["scope"]
        template = self._saved_template(name, team, scope)
        body = given(name=new_name, spec=None if spec is None else as_dict(spec))
        if personal is not None:
            body["scope"] = _scope(personal)
        if personal is False and template["scope"] == "personal":
            named = (body.get("spec") or template["spec"]).get("team")
            body |= given(team=self._team(team or named))
        return self._json("PATCH", f"templates/{template['id']}/", json=body)

    def delete_template(self, name: str, *, team: str | None = None, scope: str | None = None) -> Json:
        """Returns the template as it was."""
        template = self._saved_template(name, team, scope)
        self._request("DELETE", f"templates/{template['id']}/")
        return template

    def export_template(self, name: str, *, team: str | None = None, scope: str | None = None) -> str:
        """YAML that `import_template` takes, and that is a job spec too."""
        template = self.template(name, team=team, scope=scope)
        place = template["id"] or f"built-in/{template['name']}"
        return self._request("GET", f"templates/{place}/export/").text

    def import_template(
        self,
        file: PathLike | bytes,
        *,
        name: str | None = None,
        team: str | None = None,
        personal: bool = False,
        replace: bool = False,
    ) -> Json:
        """`file` is the path of an exported template or of any job spec, or its bytes."""
        return self._json(
            "POST",
            "templates/import/",
            params=given(name=name, team=self._team(team), scope=_scope(personal), replace=replace),
            content=file if isinstance(file, bytes) else Path(file).read_bytes(),
            headers={"Content-Type": "application/yaml"},
        )

    def _saved_template(self, name: str, team: str | None, scope: str | None) -> Json:
        # Whoever names a team, to change something, does not mean a personal namesake.
        if team and not scope and any(self._pages("templates/", name=name, team=team)):
            scope = "team"
        template = self.template(name, team=team, scope=scope)
        if template["scope"] == "built-in":
            raise RunyardError(f'The template "{name}" is built in, and read-only. Save a copy of your own.')
        return template


def _scope(personal: bool) -> str:
    return "personal" if personal else "team"
