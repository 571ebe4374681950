from django.contrib import admin

from jobs.compute.models import CatalogueImage, Cluster, InstanceType, Node, Pulse
from webapp.admin.base import ReadOnlyAdmin


@admin.register(Cluster)
class ClusterAdmin(ReadOnlyAdmin):
    list_display = ["name", "executor"]


@admin.register(Node)
class NodeAdmin(ReadOnlyAdmin):
    list_display = ["name", "cluster", "cpus", "isolation"]
    exclude = ["token_digest"]


@admin.register(Pulse)
class PulseAdmin(ReadOnlyAdmin):
    list_display = ["name", "since", "until"]


@admin.register(InstanceType)
class InstanceTypeAdmin(ReadOnlyAdmin):
    list_display = ["name", "cluster", "gpus", "cpus", "hourly_price", "offered", "generated"]


@admin.register(CatalogueImage)
class CatalogueImageAdmin(ReadOnlyAdmin):
    list_display = ["name", "tags", "description"]
