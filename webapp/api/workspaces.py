from typing import Any

from django.http import Http404
from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.storage.actions import workspaces
from jobs.storage.models import Mode, Workspace
from webapp import places
from webapp.api.base import ApiView
from webapp.api.files import Bundle, File, reading_routes
from webapp.api.jobs import MountingJobs
from webapp.api.receiving import Plan, PutBundle, PutFile
from webapp.lookups import visible_workspace


class WorkspaceFilter(serializers.Serializer[Any]):
    name = serializers.CharField(required=False)
    team = serializers.CharField(required=False, help_text="Those of this team, and those shared with it.")


class ShareSerializer(serializers.Serializer[Any]):
    team = serializers.CharField(default=None, help_text="Default: the workspace's own.")
    mode = serializers.ChoiceField(Mode.choices, required=False, help_text="Default: as it was, else rw.")


class WorkspaceSerializer(serializers.Serializer[Any]):
    id = serializers.IntegerField(read_only=True)
    name = serializers.CharField()
    team = serializers.CharField(default=None)
    owner = serializers.CharField(read_only=True)
    created_at = serializers.DateTimeField(read_only=True)
    shares = ShareSerializer(many=True, read_only=True)
    writable = serializers.BooleanField(read_only=True, help_text="By you.")


class WorkspaceView(ApiView):
    serializer_class = WorkspaceSerializer

    def answer(self, workspace: Workspace, status: int = 200) -> Response:
        return Response(
            WorkspaceSerializer(Workspace.objects.listed_for(self.user).get(pk=workspace.pk)).data, status
        )


class WorkspaceList(WorkspaceView):
    @extend_schema(
        operation_id="list_workspaces", parameters=[WorkspaceFilter], responses=WorkspaceSerializer(many=True)
    )
    def get(self, request: Request) -> Response:
        rows, query = (
            Workspace.objects.visible_to(self.user).listed_for(self.user),
            self.query(WorkspaceFilter),
        )
        if "team" in query:
            rows = rows.in_team(query.pop("team"))
        return self.page(rows.filter(**query))

    @extend_schema(operation_id="create_workspace", responses={201: WorkspaceSerializer})
    def post(self, request: Request) -> Response:
        return self.answer(workspaces.create(self.user, **self.body(WorkspaceSerializer)), 201)


class WorkspaceDetail(WorkspaceView):
    @extend_schema(operation_id="get_workspace")
    def get(self, request: Request, workspace_id: int) -> Response:
        return self.answer(visible_workspace(self.user, workspace_id))

    @extend_schema(operation_id="delete_workspace", responses={204: None})
    def delete(self, request: Request, workspace_id: int) -> Response:
        """409 while a job that has not ended mounts it."""
        workspaces.delete(self.user, visible_workspace(self.user, workspace_id))
        return Response(status=204)


class ShareList(WorkspaceView):
    @extend_schema(operation_id="share_workspace", request=ShareSerializer)
    def post(self, request: Request, workspace_id: int) -> Response:
        """Sharing with the same team again changes the mode."""
        workspace = visible_workspace(self.user, workspace_id)
        workspaces.share(self.user, workspace, **self.body(ShareSerializer))
        return self.answer(workspace)


class ShareDetail(WorkspaceView):
    @extend_schema(operation_id="unshare_workspace", responses={204: None})
    def delete(self, request: Request, workspace_id: int, team: str) -> Response:
        workspaces.unshare(self.user, visible_workspace(self.user, workspace_id), team)
        return Response(status=204)


class WorkspaceFile(File, PutFile):
    operations = File.operations | PutFile.operations | {"DELETE": "delete_{}_file"}

    @extend_schema(responses={204: None})
    def delete(self, request: Request, path: str, **_: Any) -> Response:
        """A file, or a folder with all that it holds."""
        workspace = self.found()
        try:
            workspaces.delete_path(self.user, workspace, path)
        except OSError:
            raise Http404(f'There is no "{path}" in the workspace {workspace}.') from None
        return Response(status=204)


class WorkspaceBundle(Bundle, PutBundle):
    operations = Bundle.operations | PutBundle.operations


_WORKSPACE = "workspaces/<int:workspace_id>/"
_FOLDER = {"kind": "workspace", "find": visible_workspace}
urlpatterns = [
    path("workspaces/", WorkspaceList.as_view(), name="workspaces"),
    path(_WORKSPACE, WorkspaceDetail.as_view(), name="workspace"),
    path(_WORKSPACE + "shares/", ShareList.as_view(), name="workspace-shares"),
    path(_WORKSPACE + "shares/<str:team>/", ShareDetail.as_view(), name="workspace-share"),
    path(_WORKSPACE + "jobs/", MountingJobs.as_view(**_FOLDER), name="workspace-jobs"),
    path(_WORKSPACE + "files.plan", Plan.as_view(**_FOLDER), name="workspace-plan"),
    *reading_routes(
        _WORKSPACE + "files",
        "workspace",
        visible_workspace,
        places.of_workspace,
        WorkspaceFile,
        WorkspaceBundle,
    ),
]
