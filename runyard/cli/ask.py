"""`runyard ask`: a question to a model that was fine-tuned on SQuAD."""

import sys
from typing import Annotated

import typer

from runyard.cli.common import Team, connect, printable


def ask(
    question: Annotated[str, typer.Option(metavar="TEXT", help="What to ask.")],
    context: Annotated[str, typer.Option(metavar="TEXT", help="The text that holds the answer.")],
    job: Annotated[int | None, typer.Option(metavar="ID", help="A squad job that has succeeded.")] = None,
    model: Annotated[
        str | None, typer.Option(metavar="NAME[:VERSION]", help="A model in the registry.")
    ] = None,
    team: Team = None,
) -> None:
    """Answer a question about a text. It runs as a job, and prints the answer.

    Example: runyard ask --job 12 --question "Where is the key?" --context "The key is under the mat."
    """
    if (job is None) == (model is None):
        raise typer.BadParameter("Give either --job or --model.")
    client = connect()
    asking = client.ask(question, context, job=job, model=model, team=team)
    print(f"Job {asking['id']} submitted: {asking['url']}", file=sys.stderr, flush=True)
    print(printable(client.answer(asking["id"]), keep="\n"))
