"""`runyard pretrain`: launch a pretraining file."""

import sys
from typing import Annotated

import typer

from runyard.cli.common import (
    AsJson,
    Document,
    Follow,
    Row,
    Wait,
    connect,
    print_json,
    print_warnings,
)
from runyard.cli.job_run import launch
from runyard.units import count_of, format_amount, format_bytes


def pretrain(
    file: Document,
    wait: Wait = False,
    follow: Follow = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check it and print the job's spec.")] = False,
    as_json: AsJson = False,
) -> None:
    """Pretrain a language model from one file.

    Example: runyard pretrain -f examples/pretrain.yaml --follow
    """
    from runyard.spec import documents

    plan = connect().plan_pretraining(documents.read(file))
    if plan["estimate"]:
        print(_summary(plan["estimate"]), file=sys.stderr)
    print_warnings(plan["warnings"])
    if not dry_run:
        launch(plan["spec"], wait=wait or follow, follow=follow, as_json=as_json)
    elif as_json:
        print_json(plan)
    else:
        print(documents.dump(plan["spec"]), end="")


def _summary(estimate: Row) -> str:
    parts = [f"{format_amount(estimate['parameters'])} parameters"]
    if estimate["steps"] is not None:
        parts.append(count_of(estimate["steps"], "step"))
    holder = "GPU" if estimate["device"] == "GPU" else "process"
    return f"{', '.join(parts)}, about {format_bytes(estimate['memory_bytes'])} per {holder}."
