"""Pretrain a language model with one call."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from runyard.client import Client
from runyard.client.connection import Json, given

Keys = Mapping[str, Any]


class Run:
    """A submitted job. `job` is its JSON, as of the last call of a method that returns it."""

    def __init__(self, client: Client, job: Json) -> None:
        self.client, self.job = client, job
        self.id, self.name, self.url = job["id"], job["name"], job["url"]

    def __repr__(self) -> str:
        return f"<Run {self.id} {self.name!r} {self.url}>"

    @property
    def state(self) -> str:
        """As it is now."""
        self.job = self.client.job(self.id)
        return self.job["state"]

    def wait(self, timeout: float | None = None) -> Json:
        """The job, once it has ended, however it did. Raises TimeoutError after `timeout` seconds."""
        self.job = self.client.wait(self.id, timeout)
        return self.job

    def logs(self, *, follow: bool = False) -> Iterator[str]:
        """The lines, each with its line end. With `follow`, until the job has ended."""
        rest = ""
        for text in self.client.logs(self.id, follow=follow):
            *lines, rest = (rest + text).split("\n")
            yield from (f"{line}\n" for line in lines)
        if rest:
            yield rest

    def metrics(self, *, points: int | None = None) -> dict[str, Json]:
        """Each series by name, as `Client.metric` gives it: with `steps` and `values`."""
        return {
            name: self.client.metric(self.id, name, points=points)
            for name in self.client.metric_names(self.id)
        }

    def stop(self) -> Json:
        """Kill the job. It saves a checkpoint first, if the server's grace period is long enough for that."""
        self.job = self.client.kill(self.id)
        return self.job


def create_pretraining_run(
    model: str,
    train_data: str | Sequence[str] | Keys | None = None,
    save_folder: str | None = None,
    *,
    train_data_path: str | Sequence[str] | Keys | None = None,
    compute: Keys | None = None,
    tokenizer: str | Keys | None = None,
    training_duration: str | None = None,
    parameters: Keys | None = None,
    eval: Keys | None = None,
    experiment_tracker: Keys | None = None,
    custom_weights_path: str | None = None,
    client: Client | None = None,
    **spec_keys: Any,
) -> Run:
    """The arguments are the keys of a pretraining file. Raises SpecError; warns through `warnings`."""
    file = given(
        model=model,
        train_data=train_data,
        train_data_path=train_data_path,
        save_folder=save_folder,
        compute=compute,
        tokenizer=tokenizer,
        training_duration=training_duration,
        parameters=parameters,
        eval=eval,
        experiment_tracker=experiment_tracker,
        custom_weights_path=custom_weights_path,
        **spec_keys,
    )
    client = client or Client()
    plan = client.plan_pretraining(file)
    for warning in plan["warnings"]:
        warnings.warn(warning, stacklevel=2)
    return Run(client, client.submit(plan["spec"]))
