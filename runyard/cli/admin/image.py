from typing import Annotated

import typer

from runyard.cli.common import Yes, confirm, connect, group

app = group("Keep the catalogue of images that Create Job offers. `runyard image list` shows it.")

Tags = Annotated[
    list[str] | None, typer.Option("--tag", metavar="TAG", help="Repeat it; the first is the default.")
]
Description = Annotated[str | None, typer.Option(metavar="TEXT", help="One line, shown in the form.")]


@app.command(epilog="Example: runyard admin image add registry.example.com/team/bert --tag 22 --tag 21")
def add(name: str, tags: Tags = None, description: Description = None) -> None:
    """Add an image. Without --tag it gets `latest`."""
    image = connect().add_image(name, tags=tags or None, description=description)
    print(f"Added {image['name']}: {', '.join(image['tags'])}.")


@app.command(epilog="Example: runyard admin image update registry.example.com/team/bert --tag 23 --tag 22")
def update(name: str, tags: Tags = None, description: Description = None) -> None:
    """Replace an image's tags or its description."""
    if not tags and description is None:
        raise typer.BadParameter("Give --tag or --description.")
    image = connect().update_image(name, tags=tags or None, description=description)
    print(f"Changed {image['name']}: {', '.join(image['tags'])}.")


@app.command(epilog="Example: runyard admin image remove registry.example.com/team/bert")
def remove(name: str, yes: Yes = False) -> None:
    """Take an image out of the catalogue. Jobs and templates may still name it."""
    confirm(f"Remove {name} from the catalogue?", yes)
    connect().remove_image(name)
    print(f"Removed {name}.")
