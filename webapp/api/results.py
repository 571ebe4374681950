"""What a job wrote into its results folder."""

from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.runs.results import delete_results
from runyard.errors import SpecError
from webapp import places
from webapp.api.files import Listing, reading_routes
from webapp.lookups import visible_job


class Results(Listing):
    operations = Listing.operations | {"DELETE": "delete_{}s"}

    @extend_schema(responses={204: None})
    def delete(self, request: Request, **_: Any) -> Response:
        """All of them, once the job has ended. 409 while another job mounts them."""
        job = self.found()
        if "path" in request.query_params:
            raise SpecError({"path": "Results are deleted whole. Leave the path out."})
        delete_results(self.user, job)
        return Response(status=204)


urlpatterns = reading_routes(
    "jobs/<int:job_id>/results", "result", visible_job, places.of_results, listing=Results
)
