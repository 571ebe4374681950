"""The XML of PROPFIND and PROPPATCH."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from http import HTTPStatus
from urllib.parse import quote
from xml.etree.ElementTree import Element, ParseError, TreeBuilder, XMLParser
from xml.sax.saxutils import escape, quoteattr

from django.http import HttpResponse
from django.utils.http import http_date

from jobs.storage.volumes import Entry, Readable
from webapp.api.downloads import stamp
from webapp.dav.errors import Refusal

# ownCloud's way to set a file's time, which rclone uses.
SETTABLE_TIME = "{DAV:}lastmodified"
MAX_BODY_BYTES = 16 << 10
MAX_PROPERTIES = 100
_NOT_IN_XML = re.compile("[\x00-\x1f\ufffe\uffff]")


@dataclass(frozen=True)
class Question:
    """What a PROPFIND asks for. Names are spelt {namespace}name."""

    names: tuple[str, ...] = ()
    everything: bool = True
    values: bool = True


def read_question(body: Readable) -> Question:
    root = _parse(body, "propfind")
    if root is None or root.find("{DAV:}allprop") is not None:
        return Question()
    if root.find("{DAV:}propname") is not None:
        return Question(values=False)
    if root.find("{DAV:}prop") is None:
        raise Refusal(400, "A propfind needs one of allprop, propname and prop.")
    return Question(tuple(_named(root.findall("{DAV:}prop/*"))), everything=False)


def read_changes(body: Readable) -> dict[str, str]:
    """The properties that a PROPPATCH sets or removes, with their text."""
    root = _parse(body, "propertyupdate")
    if root is None or not (changes := _named(root.findall("*/{DAV:}prop/*"))):
        raise Refusal(400, "A propertyupdate needs a property to set or remove.")
    return changes


def described(base: str, entry: Entry, question: Question) -> str:
    known = _properties(entry)
    names = known if question.everything else question.names
    found = {name: known[name] if question.values else "" for name in names if name in known}
    missing = {name: "" for name in names if name not in known}
    return response(base, entry, {HTTPStatus.OK: found, HTTPStatus.NOT_FOUND: missing})


def response(base: str, entry: Entry, by_status: Mapping[HTTPStatus, Mapping[str, str]]) -> str:
    href = base + quote(entry.path) + ("/" if entry.kind == "folder" and entry.path else "")
    groups = {status: group for status, group in by_status.items() if group} or {HTTPStatus.OK: {}}
    parts = "".join(
        f"<D:propstat><D:prop>{''.join(_element(*each) for each in group.items())}</D:prop>"
        f"<D:status>HTTP/1.1 {status.value} {status.phrase}</D:status></D:propstat>"
        for status, group in groups.items()
    )
    return f"<D:response><D:href>{href}</D:href>{parts}</D:response>"


def multistatus(responses: Iterable[str]) -> HttpResponse:
    return _document(207, "multistatus", "".join(responses))


def infinite_depth_refusal() -> HttpResponse:
    return _document(403, "error", "<D:propfind-finite-depth/>")


def etag_of(entry: Entry) -> str:
    """The one that a download carries."""
    return f'"{stamp(entry.modified_ns, entry.size)}"'


def _properties(entry: Entry) -> dict[str, str]:
    common = {
        "{DAV:}displayname": escape(_NOT_IN_XML.sub("\ufffd", entry.name)),
        "{DAV:}getlastmodified": http_date(entry.modified_at.timestamp()),
    }
    if entry.kind == "folder":
        return common | {"{DAV:}resourcetype": "<D:collection/>"}
    return common | {
        "{DAV:}resourcetype": "",
        "{DAV:}getcontentlength": str(entry.size),
        "{DAV:}getcontenttype": "application/octet-stream",
        "{DAV:}getetag": etag_of(entry),
    }


def _element(name: str, content: str) -> str:
    namespace, _, local = name.removeprefix("{").rpartition("}")
    if namespace == "DAV:":
        return f"<D:{local}>{content}</D:{local}>"
    return f"<{local} xmlns={quoteattr(namespace)}/>"


def _document(status: int, root: str, content: str) -> HttpResponse:
    text = f'<?xml version="1.0" encoding="utf-8"?>\n<D:{root} xmlns:D="DAV:">{content}</D:{root}>\n'
    return HttpResponse(text, "application/xml; charset=utf-8", status)


def _named(elements: list[Element]) -> dict[str, str]:
    if len(elements) > MAX_PROPERTIES:
        raise Refusal(400, f"Name at most {MAX_PROPERTIES} properties.")
    return {element.tag: element.text or "" for element in elements}


class _WithoutEntities(TreeBuilder):
    def doctype(self, name: str, public_id: str | None, system_id: str | None) -> None:
        raise Refusal(400, "The XML may not have a DOCTYPE.")


def _parse(body: Readable, expected: str) -> Element | None:
    data = body.read(MAX_BODY_BYTES + 1)
    if len(data) > MAX_BODY_BYTES:
        raise Refusal(413, f"The XML may be at most {MAX_BODY_BYTES >> 10} KiB.")
    if not data.strip():
        return None
    parser = XMLParser(target=_WithoutEntities())
    try:
        parser.feed(data)
        root: Element = parser.close()
    except (ParseError, LookupError, ValueError) as error:  # the last two: an unknown encoding
        raise Refusal(400, f"The body is not well-formed XML: {error}.") from None
    if root.tag != f"{{DAV:}}{expected}":
        raise Refusal(400, f"The body must be a DAV: {expected} element.")
    return root
