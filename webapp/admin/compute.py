from django.contrib import admin
from django.http import HttpRequest

from jobs.compute.models import Cluster, InstanceType, Node
from webapp.admin.base import ReadOnlyAdmin


@admin.register(Cluster)
class ClusterAdmin(ReadOnlyAdmin):
    list_display = ["name", "executor"]


@admin.register(Node)
class NodeAdmin(ReadOnlyAdmin):
    list_display = ["name", "cluster", "cpus", "isolation"]


@admin.register(InstanceType)
class InstanceTypeAdmin(admin.ModelAdmin):
    list_display = ["name", "cluster", "gpus", "cpus", "offered", "generated"]

    def get_readonly_fields(self, request: HttpRequest, obj: InstanceType | None = None) -> list[str]:
        return ["cluster", "name"] if obj else []  # specs and templates refer to these
