from collections.abc import Callable, Iterator

from runyard.errors import RunyardError
from webapp.doctor import machine, server
from webapp.doctor.results import Result, failure

CHECKS: dict[str, Callable[[], Iterator[Result]]] = {
    "Settings": server.configuration,
    "Home": server.home_folder,
    "Disk": server.disk,
    "Database": server.database,
    "Broker": server.broker,
    "Sandbox": machine.sandbox,
    "GPUs": machine.graphics_cards,
    "Containers": machine.containers,
    "Git": machine.git,
}


def results_of(subject: str) -> Iterator[Result]:
    try:
        yield from CHECKS[subject]()
    except RunyardError as error:  # what would stop the server, which says its own remedy
        yield failure(str(error))
    except OSError as error:
        yield failure(f"It could not be checked: {error}.", "Run this as the server's user.")
