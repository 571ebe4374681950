"""The flags that describe a job, for each command that takes one."""

import functools
import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated, Any

import typer

from runyard.cli.common import Team, connect
from runyard.cli.spec_files import read_spec, read_variables
from runyard.errors import SpecError
from runyard.units import count_of, format_bytes

_SAME_AS_IN_SPEC = (
    *("name", "team", "cluster", "instance", "image", "results", "export_results", "workdir"),
    *("command", "script", "args", "recipe", "processes", "access", "max_runtime", "idle_timeout"),
    *("replicas", "run_on", "priority", "preempt", "retries"),
)
# Stands for the digest of --code, so that a faulty spec is refused before anything is sent.
_NOT_YET_SENT = "0" * 64


class Scope(StrEnum):
    PERSONAL = "personal"
    TEAM = "team"
    BUILT_IN = "built-in"


def _option(metavar: str, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, show_default=False)


@dataclass(frozen=True)
class SpecOptions:
    args: Annotated[list[str] | None, typer.Argument(metavar="[-- SCRIPT ARGUMENTS]")] = None
    file: Annotated[str | None, _option("SPEC", "A YAML or JSON spec; - for stdin.", "--file", "-f")] = None
    template: Annotated[str | None, _option("NAME", "Start from a template.")] = None
    template_scope: Annotated[Scope | None, typer.Option(help="Whose, if several have that name.")] = None
    name: Annotated[str | None, _option("TEXT", "The job's name.", "--name", "-n")] = None
    team: Team = None
    cluster: Annotated[str | None, _option("NAME", "Where to run.")] = None
    instance: Annotated[str | None, _option("NAME", "The size, such as cpu.2; default: the smallest.")] = None
    accelerator_type: Annotated[
        str | None, _option("NAME", "In place of an instance: the cheapest with this GPU, such as A100.")
    ] = None
    accelerator_count: Annotated[int | None, _option("N", "How many of them; default: 1.")] = None
    image: Annotated[str | None, _option("NAME[:TAG]", "Run in this container image.")] = None
    repository: Annotated[
        str | None,
        _option("URL", "Start in a checkout of this git repository.", "--repository", "--repository-url"),
    ] = None
    revision: Annotated[
        str | None, _option("NAME", "Its branch, tag or commit.", "--revision", "--repository-revision")
    ] = None
    code: Annotated[
        str | None, _option("FOLDER", "Send this folder, less what .gitignore lists, and start in it.")
    ] = None
    code_upload: Annotated[str | None, _option("DIGEST", "Start in a folder that was sent earlier.")] = None
    requirements: Annotated[
        str | None,
        _option("PATH", "Install this file's packages first.", "--requirements", "--requirements-path"),
    ] = None
    dataset: Annotated[list[str] | None, _option("NAME[:VERSION][:/MOUNT]", "Mount a dataset.")] = None
    workspace: Annotated[list[str] | None, _option("[TEAM/]NAME[:/MOUNT][:ro]", "Mount a workspace.")] = None
    input: Annotated[
        list[str] | None,
        _option(
            "SOURCE[:/MOUNT]", "Mount job:ID, job:ID@STEP, job:ID@latest, job:ID/PATH or model:NAME:VERSION."
        ),
    ] = None
    export_results: Annotated[str | None, _option("S3_URL", "Copy the results there at the end.")] = None
    results: Annotated[str | None, _option("/MOUNT", "Where the job sees its results.")] = None
    output: Annotated[list[str] | None, _option("PATH", "Copy this into the results at the end.")] = None
    workdir: Annotated[
        str | None, _option("/PATH", "Where it starts; default: its code, the image's folder or its results.")
    ] = None
    command: Annotated[str | None, _option("LINE", "Run a shell line.", "--command", "-c")] = None
    script: Annotated[str | None, _option("PATH", "Run a Python file under torchrun.")] = None
    recipe: Annotated[str | None, _option("NAME", "Run a built-in recipe, such as causal-lm.")] = None
    param: Annotated[list[str] | None, _option("NAME=VALUE", "Set a recipe parameter.")] = None
    processes: Annotated[int | None, _option("N", "torchrun ranks; default: one per GPU, else 1.")] = None
    port: Annotated[list[int] | None, _option("N", "Expose a port, behind sign-in.")] = None
    access: Annotated[str | None, _option("WHO", "Who may open ports and exec: owner or team.")] = None
    env: Annotated[list[str] | None, _option("NAME=VALUE", "Set a variable.")] = None
    env_file: Annotated[
        list[str] | None, _option("FILE", "Set a .env file's variables. Your team sees them; see --secret.")
    ] = None
    secret: Annotated[list[str] | None, _option("VARIABLE=NAME", "Set a variable to a secret.")] = None
    metrics_folder: Annotated[
        list[str] | None, _option("PATH", "Also read TensorBoard files and profiler traces here.")
    ] = None
    metrics_pattern: Annotated[
        list[str] | None, _option("REGEX", "Read printed lines with this; each named group is a series.")
    ] = None
    metrics_ignore: Annotated[
        list[str] | None, _option("SOURCE", "Take no curves from trainer, tensorboard or printed.")
    ] = None
    max_runtime: Annotated[str | None, _option("TIME", "Seconds, or as in 1d2h30m.")] = None
    idle_timeout: Annotated[str | None, _option("TIME", "End it once it has been unused this long.")] = None
    label: Annotated[list[str] | None, _option("TEXT", "Add a label.")] = None
    replicas: Annotated[int | None, _option("N", "How many instances it runs on together.")] = None
    run_on: Annotated[
        str | None, _option("WHICH", "all, or first: the others wait for fanout or bcprun.")
    ] = None
    priority: Annotated[str | None, _option("LEVEL", "low, normal or high.")] = None
    preempt: Annotated[str | None, _option("CLASS", "runonce, resumable or restartable.")] = None
    retries: Annotated[int | None, _option("N", "Run it again up to so many times if it fails.")] = None
    sweep: Annotated[
        list[str] | None, _option("NAME=VALUES", "Try each of 16,32,64, or draw from loguniform(1e-5,1e-3).")
    ] = None
    sweep_method: Annotated[str | None, _option("NAME", "grid or random.")] = None
    sweep_count: Annotated[int | None, _option("N", "How many jobs a random sweep draws.")] = None
    sweep_seed: Annotated[int | None, _option("N", "Another seed draws other values.")] = None
    sweep_concurrency: Annotated[int | None, _option("N", "How many of its jobs may run at once.")] = None
    notify_email: Annotated[bool | None, typer.Option(help="Email you when it ends.", show_default=False)] = (
        None
    )
    notify_webhook: Annotated[
        str | None, _option("SECRET", "Post to the URL in this secret when it ends.")
    ] = None
    notify_when: Annotated[str | None, _option("EVENT", "finish or failure.")] = None
    watch_diverged: Annotated[str | None, _option("POLICY", "tell, stop or rollback.")] = None
    watch_stuck: Annotated[str | None, _option("POLICY", "tell or stop.")] = None
    watch_wasteful: Annotated[str | None, _option("POLICY", "tell or stop.")] = None
    watch_patience: Annotated[
        str | None, _option("TIME", "How long before it counts as stuck or wasteful.")
    ] = None
    watch_loss: Annotated[str | None, _option("SERIES", "The loss to watch, if its name does not tell.")] = (
        None
    )
    watch_lr_factor: Annotated[float | None, _option("X", "What a rollback multiplies the rate by.")] = None
    watch_rollbacks: Annotated[int | None, _option("N", "At most so many rollbacks.")] = None

    def merged(self, base: dict[str, Any] | None = None) -> dict[str, Any]:
        """Flags over .env files, over the file, over the template, over `base`. Empty if none was given."""
        from runyard.spec import flags

        given = self._flags()
        if [self.file, *(self.env_file or [])].count("-") > 1:
            raise typer.BadParameter("Only one file can come from standard input.")
        from_file = read_spec(self.file) if self.file else {}
        data = base or {}
        if self.template:
            team = self.team or from_file.get("team")
            saved = connect().template(self.template, team=team, scope=self.template_scope)
            # A team's template launches in that team, since its names mean that team's data.
            data = flags.override(data, saved["spec"] | {"team": saved["team"] or saved["spec"].get("team")})
        data = flags.override(data, from_file)
        for file in self.env_file or []:
            data = flags.override(data, _given(env=read_variables(file)))
        return flags.with_script_from_arguments(flags.override(data, given))

    def with_code_sent(self, spec: dict[str, Any], *, dry_run: bool = False) -> dict[str, Any]:
        """A spec from `merged` that has been checked, with the digest of --code's folder."""
        if not self.code:
            return spec
        if dry_run:
            from runyard.files.code import CodeFolder

            folder = CodeFolder(self.code)
            digest, files, size, verb = folder.digest(), len(folder.sizes), folder.size, "Would send"
        else:
            upload = connect().push_code(self.code, team=spec.get("team"))
            digest, files, size = upload["digest"], upload["files"], upload["size"]
            verb = "Sent" if upload["sent"] else "The server already has"
        print(f"{verb} {count_of(files, 'file')} of code ({format_bytes(size)}).", file=sys.stderr)
        return spec | {"code": spec["code"] | {"upload": digest}}

    def _flags(self) -> dict[str, Any]:
        from runyard.spec import flags

        if self.code and (self.repository or self.revision or self.code_upload):
            raise typer.BadParameter("--code goes without --repository, --revision and --code-upload.")
        try:
            params = flags.parse_pairs("params", self.param or [])
            swept = flags.parse_pairs("sweep", self.sweep or [])
            if len(swept) < len(self.sweep or []):
                raise typer.BadParameter("Give --sweep once for each name, with all its values.")
            options = {
                "sweep": _given(
                    method=self.sweep_method,
                    values={key: flags.parse_choices(text) for key, text in swept.items()},
                    count=self.sweep_count,
                    seed=self.sweep_seed,
                    concurrency=self.sweep_concurrency,
                ),
                "notify": _given(when=self.notify_when, email=self.notify_email, webhook=self.notify_webhook),
                "watch": _given(
                    **{name[6:]: value for name, value in vars(self).items() if name.startswith("watch_")}
                ),
                "datasets": [flags.parse_dataset(text) for text in self.dataset or []],
                "workspaces": [flags.parse_workspace(text) for text in self.workspace or []],
                "inputs": [flags.parse_input(text) for text in self.input or []],
                "params": {key: flags.parse_param(text) for key, text in params.items()},
                "env": flags.parse_pairs("env", self.env or []),
                "secrets": flags.parse_pairs("secrets", self.secret or []),
                "accelerator": _given(type=self.accelerator_type, count=self.accelerator_count),
                "code": _given(
                    repository=self.repository,
                    revision=self.revision,
                    upload=_NOT_YET_SENT if self.code else self.code_upload,
                    requirements=self.requirements,
                ),
                "metrics": _given(
                    folders=self.metrics_folder, patterns=self.metrics_pattern, ignore=self.metrics_ignore
                ),
                "outputs": self.output,
                "ports": self.port,
                "labels": self.label,
            }
        except SpecError as error:
            raise typer.BadParameter(str(error)) from None
        return _given(**options, **{key: getattr(self, key) for key in _SAME_AS_IN_SPEC})


def _given(**values: Any) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value not in (None, [], {})}


def with_spec_options(command: Callable[..., None]) -> Callable[..., None]:
    """Shows Typer each field of SpecOptions in place of the command's `options` parameter."""
    fields = inspect.signature(SpecOptions).parameters

    @functools.wraps(command)
    def wrapper(**values: Any) -> None:
        options = SpecOptions(**{name: values.pop(name) for name in fields})
        command(options=options, **values)

    own = inspect.signature(command).parameters
    parameters = [each for name in own for each in (fields.values() if name == "options" else [own[name]])]
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {each.name: each.annotation for each in parameters}
    return wrapper
