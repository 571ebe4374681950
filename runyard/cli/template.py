import sys
from pathlib import Path
from typing import Annotated

import typer

from runyard.cli.common import (
    AsJson,
    Row,
    Team,
    Yes,
    confirm,
    connect,
    group,
    local_time,
    print_facts,
    print_json,
    print_listing,
    printable,
)
from runyard.cli.spec_files import read_text
from runyard.cli.spec_options import Scope, SpecOptions, with_spec_options

app = group("Saved job specs: your own, your teams', and one for each recipe.")

Name = Annotated[str, typer.Argument(metavar="NAME", help="The template's name.")]
InTeam = Annotated[str | None, typer.Option(metavar="NAME", help="Look in no other team.")]
InScope = Annotated[Scope | None, typer.Option(help="Look only among these.")]
Personal = Annotated[bool, typer.Option("--personal", help="Keep it to yourself, for use in any team.")]
Replace = Annotated[bool, typer.Option("--replace", help="Overwrite a template of that name.")]


@app.command("list", epilog="Example: runyard template list --scope personal")
def list_templates(team: InTeam = None, scope: InScope = None, as_json: AsJson = False) -> None:
    """List templates. Launch one with `runyard job run --template NAME`."""
    print_listing(
        connect().templates(team=team, scope=scope),
        {
            "NAME": lambda template: template["name"],
            "SCOPE": lambda template: template["scope"],
            "TEAM": lambda template: template["team"] or "",
            "OWNER": lambda template: template["owner"] or "",
            "CHANGED": lambda template: local_time(template["updated_at"]),
        },
        as_json=as_json,
        empty="No templates. Add one with `runyard template save NAME`.",
    )


@app.command(epilog="Example: runyard template save quick --job 12 --param max_steps=50 --personal")
@with_spec_options
def save(
    template_name: Name,
    options: SpecOptions,
    job: Annotated[int | None, typer.Option(metavar="ID", help="Start from this job's spec.")] = None,
    personal: Personal = False,
    replace: Replace = False,
    as_json: AsJson = False,
) -> None:
    """Save a spec. Flags override the file, which overrides the template, which overrides the job."""
    from runyard.spec import JobSpec

    client = connect()
    source = None if job is None else client.job(job)
    data = options.merged(source and source["spec"] | {"team": source["team"]})
    if not data:
        raise typer.BadParameter("Give a spec with -f, a --job, a --template, or flags as for `job run`.")
    spec = JobSpec.from_dict(data | {"name": data.get("name") or template_name})
    data = options.with_code_sent(spec.to_dict())
    _report(client.save_template(template_name, data, personal=personal, replace=replace), as_json)


@app.command(epilog="Example: runyard template info causal-lm")
def info(name: Name, team: InTeam = None, scope: InScope = None, as_json: AsJson = False) -> None:
    """Show one template."""
    from runyard.spec import documents

    template = connect().template(name, team=team, scope=scope)
    if as_json:
        print_json(template)
        return
    facts = [
        ("Template", template["name"]),
        *((key.title(), template[key]) for key in ("scope", "team", "owner")),
    ]
    print_facts([*facts, ("Changed", local_time(template["updated_at"]))])
    print(f"\n{documents.dump(template['spec'])}", end="")


@app.command(epilog="Example: runyard template update quick --rename smoke-test --shared")
def update(
    name: Name,
    rename: Annotated[str | None, typer.Option(metavar="TEXT", help="Its new name.")] = None,
    personal: Annotated[
        bool | None, typer.Option("--personal/--shared", help="Keep it to yourself, or give it to the team.")
    ] = None,
    team: InTeam = None,
    scope: InScope = None,
    as_json: AsJson = False,
) -> None:
    """Rename a template, or change whose it is. `save --replace` changes its spec."""
    if rename is None and personal is None:
        raise typer.BadParameter("Give --rename, --personal or --shared.")
    _report(
        connect().update_template(name, team=team, scope=scope, new_name=rename, personal=personal), as_json
    )


@app.command(epilog="Example: runyard template export causal-lm --output causal-lm.yaml")
def export(
    name: Name,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", dir_okay=False, help="Default: print it.")
    ] = None,
    team: InTeam = None,
    scope: InScope = None,
) -> None:
    """Write a template as YAML, for `template import` or `job run -f`."""
    # As bytes: in a locale that cannot print it, the file must still be UTF-8.
    document = connect().export_template(name, team=team, scope=scope).encode()
    if output:
        output.write_bytes(document)
    else:
        sys.stdout.buffer.write(document)


@app.command("import", epilog="Example: runyard template import causal-lm.yaml --name baseline")
def import_template(
    file: Annotated[str, typer.Argument(metavar="FILE", help="An export, or any job spec; - for stdin.")],
    name: Annotated[str | None, typer.Option(metavar="TEXT", help="Default: the name in the file.")] = None,
    team: Team = None,
    personal: Personal = False,
    replace: Replace = False,
    as_json: AsJson = False,
) -> None:
    """Add a template from a file. The data that it names need not be here yet."""
    document = read_text(file).encode()
    _report(
        connect().import_template(document, name=name, team=team, personal=personal, replace=replace), as_json
    )


@app.command(epilog="Example: runyard template delete quick")
def delete(name: Name, team: InTeam = None, scope: InScope = None, yes: Yes = False) -> None:
    """Delete a template. Jobs that were launched from it stay."""
    confirm(f'Delete the template "{name}"?', yes)
    print(f"Deleted {_described(connect().delete_template(name, team=team, scope=scope))}.")


def _described(template: Row) -> str:
    name = printable(template["name"])
    return (
        f'the template "{name}" of the team {template["team"]}'
        if template["team"]
        else f'your template "{name}"'
    )


def _report(template: Row, as_json: bool) -> None:
    if as_json:
        print_json(template)
        return
    print(f"Saved {_described(template)}.")
    for warning in template["warnings"]:
        print(f"Before it can launch: {printable(warning)}", file=sys.stderr)
