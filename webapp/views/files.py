"""The file browser that results, workspaces and versions share."""

from itertools import accumulate
from typing import Any

from django.core.paginator import Paginator
from django.http import Http404, HttpRequest

from jobs.storage.previews import preview
from webapp.places import Place

FILES_PER_PAGE = 200


def browser(request: HttpRequest, place: Place, page_url: str) -> dict[str, Any]:
    """What `files/browser.html` shows at `?path=`: a folder's entries, a file's first rows, or a problem."""
    names = [name for name in request.GET.get("path", "").split("/") if name]
    path = "/".join(names)
    crumbs = list(zip(names, accumulate(names, lambda above, name: f"{above}/{name}"), strict=True))
    shown: dict[str, Any] = {"api": place.api, "here": page_url, "path": path, "crumbs": crumbs}
    try:
        with place.reading(path) as volume:
            if (entry := volume.entry(path)).kind == "folder":
                pages = Paginator(volume.entries(path), FILES_PER_PAGE)
                return shown | {"folder": path, "page": pages.get_page(request.GET.get("page"))}
            return shown | {"folder": "/".join(names[:-1]), "file": entry, "preview": preview(volume, path)}
    except Http404 as error:
        return shown | {"problem": str(error)}
