from runyard.client.connection import Json
from runyard.client.jobs import Jobs
from runyard.client.versions import Versions
from runyard.errors import RunyardError


class Questions(Jobs, Versions):
    def ask(
        self,
        question: str,
        context: str,
        *,
        job: int | None = None,
        model: str | None = None,
        team: str | None = None,
    ) -> Json:
        """The job that answers with the model of a squad `job`, or with a `model` from the registry."""
        if (job is None) == (model is None):
            raise RunyardError("Give either a job or a model.")
        route = self._version_route("model", model, team) if model else f"jobs/{job}/"
        return self._json("POST", f"{route}ask/", json={"question": question, "context": context})

    def answer(self, job_id: int, timeout: float | None = None) -> str:
        """Waits for a job that `ask` returned. Raises RunyardError if it does not succeed."""
        job = self.wait(job_id, timeout)
        if text := next(self._pages(f"jobs/{job_id}/texts/", name="answer"), None):
            return text["text"]
        cause = f" {job['diagnosis']['summary']}" if job["diagnosis"] else ""
        raise RunyardError(f"Job {job_id} {job['state']} with no answer.{cause}")
