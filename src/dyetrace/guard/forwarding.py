"""An app's own calls, on their way to its provider. Retries are left to the app's client."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace

from dyetrace.core.chat import Reply, Request
from dyetrace.gateway.dialects import DIALECTS
from dyetrace.models.http import Endpoint, ProviderError, Response
from dyetrace.models.shared import tidy


class Declined(ProviderError):
    """The provider answered with an error, which the app is to get as it is."""

    def __init__(self, response: Response) -> None:
        super().__init__(f"HTTP {response.status}")
        self.response = response


@dataclass(frozen=True)
class Forwarder:
    endpoints: Mapping[str, Endpoint]
    monitor: bool

    async def __call__(self, request: Request, caller: str, occurrence: int) -> Reply:
        wire = request.wire
        assert wire
        headers = wire.headers | {"content-type": "application/json"}
        data = json.dumps(wire.body | wire.labels).encode()
        response = await self.endpoints[wire.provider].send("POST", wire.path, headers, data)
        if response.status != 200:
            raise Declined(response)
        body = json.loads(response.body)
        reply = tidy(replace(DIALECTS[wire.dialect].read(body), wire=body), 0)
        # A filtered reply is not read to its end, so only a monitor may pass it on.
        return replace(reply, stop="end") if self.monitor else reply
