import io
import os
import sys
from typing import Annotated

import typer

import runyard.cli.mount  # noqa: F401  (adds its commands to `workspace`)
from runyard import __version__
from runyard.cli import (
    admin,
    ask,
    audit,
    code,
    completion,
    compute,
    connection,
    dataset,
    job,
    job_exec,
    job_import,
    job_metrics,
    job_ports,
    job_run,
    login,
    model,
    pipeline,
    pretrain,
    result,
    secret,
    startup,
    sweep,
    team,
    template,
    token,
    transfer,
    workspace,
)
from runyard.cli.common import printable
from runyard.errors import RunyardError

app = typer.Typer(
    help="Launch and follow jobs. Uses RUNYARD_URL and RUNYARD_TOKEN, your login or the local server.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
job.app.command("run")(job_run.run)
job.app.command("exec", epilog=job_exec.EXAMPLE)(job_exec.exec_in_job)
job.app.command("import", epilog=job_import.EXAMPLE)(job_import.import_job)
job.app.command(epilog="Example: runyard job port-forward 12")(job_ports.port_forward)
job.app.command(epilog="Example: runyard job metrics 12 train/loss --csv")(job_metrics.metrics)
job.app.command(epilog="Example: runyard job compare 12 15")(job_metrics.compare)
app.command()(pretrain.pretrain)
app.command()(pipeline.glue)
app.command()(ask.ask)
app.add_typer(job.app, name="job")
app.add_typer(sweep.app, name="sweep")
app.add_typer(pipeline.app, name="pipeline")
app.add_typer(code.app, name="code")
app.add_typer(dataset.app, name="dataset")
app.add_typer(workspace.app, name="workspace")
app.add_typer(secret.app, name="secret")
app.add_typer(connection.app, name="connection")
app.add_typer(result.app, name="result")
app.add_typer(model.app, name="model")
app.add_typer(transfer.app, name="transfer")
app.add_typer(template.app, name="template")
app.add_typer(compute.clusters, name="cluster")
app.add_typer(compute.instances, name="instance")
app.add_typer(compute.images, name="image")
app.add_typer(admin.app, name="admin")
app.add_typer(team.app, name="team")
app.add_typer(token.app, name="token")
app.add_typer(login.app)
app.add_typer(audit.app)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"runyard {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(
            errors="backslashreplace"
        )  # logs and names hold what some locales cannot print
    command = startup.build(app, sys.argv[1:])
    if completion.REQUEST_VARIABLE in os.environ:
        completion.offer_names(command)
    try:
        command()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains as it exits
    except (RunyardError, OSError) as error:
        print("Error:", printable(error, keep="\n"), file=sys.stderr)
        sys.exit(1)
