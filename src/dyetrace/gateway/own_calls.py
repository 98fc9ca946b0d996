"""A defense's calls to the app's own model go to the app's account, on the app's terms."""

from dataclasses import replace

from dyetrace.core.chat import Request, Wire
from dyetrace.protocols import DIALECTS, anthropic

_ACCOUNT_HEADERS = (
    "openai-organization",
    "openai-project",
    "anthropic-workspace-id",
    "anthropic-user-profile-id",
)


def account_of(wire: Wire) -> dict[str, str]:
    """The headers that say whom a request bills."""
    return {name: wire.headers[name] for name in _ACCOUNT_HEADERS if name in wire.headers}


def own_route(wire: Wire, earlier: Wire | None = None) -> Wire:
    """Where such calls go, from a request of the app: whom they bill, and what may be kept.

    An `earlier` route keeps its provider and model, and takes on the terms of a later request.
    """
    terms = {"store": False} if wire.body.get("store") is False else {}
    terms |= {key: wire.body[key] for key in ("inference_geo",) if wire.body.get(key)}
    headers = account_of(wire)
    if earlier is None:
        path = wire.path.replace("/responses/compact", "/responses")
        body = {"model": wire.body.get("model"), **terms}
        return replace(wire, path=path, body=body, headers=headers, labels={})
    if earlier.provider != wire.provider:
        return earlier
    return replace(earlier, body=earlier.body | terms, headers=earlier.headers | headers)


def routed(request: Request, route: Wire) -> Request:
    """A request of our own, in the words of the route's API."""
    body = route.body | DIALECTS[route.dialect].compose(request.turns)
    return replace(
        request, wire=replace(route, body=body, headers=anthropic.HEADERS | route.headers)
    )
