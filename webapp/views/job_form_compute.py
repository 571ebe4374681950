"""What Create Job shows of clusters, instances and images."""

from typing import Any

from jobs.accounts.models import User
from jobs.compute.actions import cluster_named, usable_instance_types
from jobs.compute.gpu_names import model_of
from jobs.compute.models import CatalogueImage, Cluster
from jobs.runs import sizing
from jobs.runs.capacity import Offer, offers
from runyard.errors import SpecError
from runyard.spec import JobSpec
from webapp.forms import accelerator, image
from webapp.forms.job import JobForm


def chosen_cluster(user: User, form: JobForm) -> Cluster:
    clusters = Cluster.objects.visible_to(user)
    return clusters.filter(name=form.values.get("cluster", "")).first() or cluster_named(user, None)


def preselect(user: User, form: JobForm) -> None:
    if form.values.get("instance") != accelerator.CHEAPEST:  # which is sought in every cluster
        cluster = chosen_cluster(user, form)
        smallest = usable_instance_types(cluster)[:1]
        form.preselect(cluster=cluster.name, instance=smallest[0].name if smallest else "")


def sizes(user: User, form: JobForm) -> dict[str, Any]:
    """What changes with the cluster."""
    cluster = chosen_cluster(user, form)
    unisolated = cluster.nodes.serving().filter(isolation="none").first()
    return {"cluster": cluster, "offers": offers(cluster), "unisolated": unisolated}


def carried_over(instance: str, on_offer: list[Offer]) -> str:
    """The choice of size on another cluster: the same if it has that, or else its smallest."""
    names = [offer.instance.name for offer in on_offer]
    return instance if not names or instance in ("", accelerator.CHEAPEST, *names) else names[0]


def context(user: User, form: JobForm) -> dict[str, Any]:
    clusters, shown = list(Cluster.objects.visible_to(user)), sizes(user, form)
    cluster, on_offer, instance = shown["cluster"], shown["offers"], form.values.get("instance")
    kinds = sorted({size.gpu_kind for each in clusters for size in usable_instance_types(each) if size.gpus})
    catalogue = list(CatalogueImage.objects.visible_to(user))
    return shown | {
        # A template from elsewhere keeps its cluster until another is chosen.
        "clusters": list(dict.fromkeys([*map(str, clusters), form.values.get("cluster") or cluster.name])),
        "cheapest": instance == accelerator.CHEAPEST,
        "instance_offered": instance in (accelerator.CHEAPEST, *(each.instance.name for each in on_offer)),
        "accelerator_types": [*dict.fromkeys(model_of(kind).upper() for kind in kinds), *kinds],
        "catalogue": catalogue,
        "image_boxes": image.boxes(form.values, catalogue),
    }


def outlook(user: User, spec_data: dict[str, Any]) -> dict[str, Any]:
    """What the accelerator would get now, however unfinished the rest of the form is."""
    if not spec_data.get("accelerator", {}).get("type"):
        return {}
    wanted = {key: spec_data.get(key) for key in ("cluster", "accelerator", "image")}
    try:
        spec = JobSpec.from_dict({"name": "unnamed", "command": "true", **wanted})
        return {"choice": sizing.size(user, spec).resolved["accelerator"]}
    except SpecError as error:
        return {
            "no_choice": [text for key, texts in error.errors.items() if key != "image" for text in texts]
        }
