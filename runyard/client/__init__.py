"""The Python client of the HTTP API, by subject. Answers are the API's JSON, as dictionaries."""

from runyard.client.accounts import Accounts
from runyard.client.catalogue import Catalogue
from runyard.client.code import CodeUploads
from runyard.client.console import Console
from runyard.client.datasets import Datasets
from runyard.client.engines import Engines
from runyard.client.execs import Execs
from runyard.client.fleet import Fleet
from runyard.client.jobs import FINAL_STATES, Jobs
from runyard.client.monitoring import Monitoring
from runyard.client.mounting import Mounting
from runyard.client.pipelines import Pipelines
from runyard.client.ports import Ports
from runyard.client.preflight import Preflight
from runyard.client.pretraining import Pretraining
from runyard.client.questions import Questions
from runyard.client.registry import Registry
from runyard.client.secrets import Secrets
from runyard.client.spec_import import SpecImport
from runyard.client.storage import Storage
from runyard.client.templates import Templates
from runyard.client.transfers import Transfers
from runyard.errors import ServerUnreachable

__all__ = ["FINAL_STATES", "Client", "ServerUnreachable"]


class Client(
    Questions,  # before the parts that it is made of
    Accounts,
    Catalogue,
    CodeUploads,
    Console,
    Fleet,
    Datasets,
    Execs,
    Ports,
    Jobs,
    Engines,
    Monitoring,
    Mounting,
    Pipelines,
    Preflight,
    Pretraining,
    Registry,
    Secrets,
    SpecImport,
    Storage,
    Templates,
    Transfers,
):
    """By default RUNYARD_URL and RUNYARD_TOKEN, else what `runyard login` saved, else the local server.

    `team` is where new things go when a call names none.
    """
