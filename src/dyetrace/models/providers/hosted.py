"""The base class of the clients for models behind an HTTP API."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar
from weakref import WeakSet

from dyetrace.core.chat import Reply, Request, Settings, Signed, Turn
from dyetrace.core.digest import digest
from dyetrace.errors import UsageError
from dyetrace.models.message_normalization import PROMPTS
from dyetrace.models.options import ModelOptions
from dyetrace.models.services import SERVICES
from dyetrace.models.transport.endpoint import Endpoint, Post
from dyetrace.protocols.body import Json
from dyetrace.protocols.request_fallbacks import Fallback

PROBE = Request((Turn("user", PROMPTS["probe"]),))
PROBE_TOKENS = 16

_opened: "WeakSet[HostedModel]" = WeakSet()


class HostedModel(ABC):
    headers: ClassVar[Mapping[str, str]] = {}
    fallbacks: ClassVar[Sequence[Fallback]] = ()
    rewords: ClassVar[bool] = False
    """Whether requests may include dyetrace's own prompts, which then affect `version`."""

    def __init__(self, options: ModelOptions) -> None:
        self.name = options.name
        provider, _, self.id = self.name.partition("/")
        service = SERVICES[provider]
        if not (url := options.base_url or service.exported_url() or service.default_url):
            raise UsageError(
                f"{self.name} needs its server in {service.url_variables[0]}, or a --base-url."
            )
        variable, header = service.key_source(options.api_key_env)
        self.endpoint = Endpoint(
            self.root(url), variable, header, options.timeout, options.retries, options.patience
        )
        is_official = service.needs_key and self.endpoint.url == service.default_url
        if not self.endpoint.key and (options.api_key_env or is_official):
            variables = options.api_key_env or " or ".join(service.key_headers)
            raise UsageError(f"{self.name} needs a key in {variables}, or a --base-url.")
        self.version = self.endpoint.url + (f" {digest(PROMPTS)[:8]}" if self.rewords else "")
        self.notes = self.endpoint.notes
        self.keys = {self.endpoint.key, *service.exported_keys().values()} - {""}
        _opened.add(self)

    def root(self, url: str) -> str:
        """Normalise the user's URL into the base that paths are appended to."""
        return url

    def routes(self) -> dict[str, str]:
        """The path for each of the gateway's dialects that this server may speak."""
        return {}

    @abstractmethod
    def path(self) -> str: ...

    @abstractmethod
    def write(self, request: Request, settings: Settings) -> Json: ...

    @abstractmethod
    def read(self, data: Any) -> Reply:
        """Raise `ProviderFailed` for a reply that failed midway, and is worth another try."""

    async def complete(self, request: Request, settings: Settings) -> Reply:
        return await self.endpoint.complete(self.post(request, settings))

    def post(self, request: Request, settings: Settings) -> Post:
        body = self.write(request, settings)
        return Post(
            self.id, self.path(), body, self.read, self._probe, self.fallbacks, self.headers
        )

    async def close(self) -> None:
        await self.endpoint.close()

    def sign(self, parts: object) -> Signed:
        return Signed(self.name, json.dumps(parts))

    def signed_parts(self, turn: Turn) -> Any:
        """The turn's signed reasoning, parsed, if this model wrote it."""
        is_own = turn.signed and turn.signed.model == self.name
        return json.loads(turn.signed.parts) if turn.signed and is_own else None

    def _probe(self) -> Json:
        return self.write(PROBE, Settings(None, PROBE_TOKENS))


def keys_in_use() -> set[str]:
    """The keys of this process's models, whichever variables they came from."""
    return {key for model in _opened for key in model.keys}
