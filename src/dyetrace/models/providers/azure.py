"""`azure/DEPLOYMENT`: Chat Completions, or else Responses, on Azure OpenAI."""

import os
from urllib.parse import parse_qs, quote, urlencode, urlsplit

from dyetrace.models.providers.openai import OpenAIModel
from dyetrace.models.transport.urls import trimmed


class AzureModel(OpenAIModel):
    def root(self, url: str) -> str:
        root, given = trimmed(url, "/openai(/v1(/.*)?|/deployments/.*|/responses)?"), urlsplit(url)
        version = os.environ.get("OPENAI_API_VERSION", "").strip()
        # The portal's target URI has a version in its query, which goes with every request.
        has_version = "api-version" in parse_qs(given.query)
        is_dated = has_version or version[:1].isdigit()
        if is_dated and "/openai/v1" not in given.path:
            query = "" if has_version else f"?{urlencode({'api-version': version})}"
            chat = f"/openai/deployments/{quote(self.id, safe='')}/chat/completions{query}"
            responses = f"/openai/responses{query}"
        else:
            chat, responses = "/openai/v1/chat/completions", "/openai/v1/responses"
        self._routes = {"chat": chat, "responses": responses}
        return root

    def routes(self) -> dict[str, str]:
        return self._routes
