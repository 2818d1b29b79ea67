"""The way to one model: its endpoint, its key, and the name that it goes by there."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from whatifd.base.credentials import with_bare_urls
from whatifd.config.models import ApiName, url_problem
from whatifd.errors import RunStoppedError
from whatifd.models.apis import APIS
from whatifd.models.apis.api import Json
from whatifd.models.names import endpoints
from whatifd.models.wire import WireRequest

ANTHROPIC_TOKEN = "ANTHROPIC_AUTH_TOKEN"
_OPENAI_HEADERS = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}


@dataclass(frozen=True, kw_only=True)
class Route:
    """It names the variable that holds the key, and never holds the key.

    Attributes:
        model: The name that prices and messages go by. Without `api`, Inspect takes it too.
        name: The name that is sent.
        api: `None` for a provider that is reached through Inspect.
        key_env: Empty for an endpoint that is sent no key.
        sdk: `OPENAI` or `ANTHROPIC`, if this is the endpoint that that SDK's variables are meant for.
        url_env: The variable that gives that SDK's endpoint.
    """

    model: str
    name: str
    api: ApiName | None = None
    base_url: str = field(default="", repr=False)
    key_env: str = ""
    sdk: str = ""
    url_env: str = field(default="", repr=False)

    def __str__(self) -> str:
        if self.api:
            return self.described(self.url)
        urls = [url for name, url in sorted(endpoints(self.model).items()) if url]
        place = f" at {with_bare_urls(urls[0])}" if len(urls) == 1 else ""
        return f"{self.name} through Inspect AI's {self.model.partition('/')[0]} provider{place}"

    def described(self, url: str) -> str:
        key = f"the key in {self.key_env}" if self.key_env else "no key"
        return f"{self.name} at {with_bare_urls(url)}, with {key}"

    @property
    def through_inspect(self) -> str:
        """Inspect's name for it. Inspect drops `gateway/`, and would else drop a part of the name."""
        return f"{'anthropic' if self.api == 'anthropic' else 'openai-api'}/gateway/{self.name}"

    @property
    def url(self) -> str:
        assert self.api
        base, mark, query = self.base_url.partition("?")
        return base.rstrip("/") + APIS[self.api].path + mark + query

    @property
    def key(self) -> str:
        return os.environ.get(self.key_env, "").strip()

    def check(self) -> None:
        """Raises `RunStoppedError` if no call could be sent. It makes no request, and loads no SDK."""
        if not self.api:
            return
        if problem := url_problem(self.base_url):
            cause, fix = f"{self.url_env} {problem}", "Correct it, or unset it."
        elif self.key_env and not self.key:
            cause = f"{self.key_env} is {'empty' if self.key_env in os.environ else 'not set'}"
            fix = "Set it to the key in the environment. Any text will do for a server that needs none."
        elif not (self.key.isascii() and self.key.isprintable()):
            cause, fix = f"{self.key_env} holds a line break or another odd character", "Copy the key again."
        else:
            return
        raise RunStoppedError("model_unavailable", f"Cannot use the model {self.model}: {cause}.", fix)

    def request(self, body: Json, headers: Mapping[str, str] | None = None) -> WireRequest:
        """The body with this model's name, for this endpoint and with its key."""
        return WireRequest(
            api=self.api,
            url=self.url,
            model=self.model,
            body=body | {"model": self.name},
            headers=self._headers() | {name.lower(): value for name, value in (headers or {}).items()},
        )

    def _headers(self) -> dict[str, str]:
        """What the provider's SDK would send."""
        headers = {"anthropic-version": "2023-06-01"} if self.api == "anthropic" else {}
        if self.api == "anthropic" and self.key_env != ANTHROPIC_TOKEN:
            headers["x-api-key"] = self.key
        elif self.key and "@" not in urlsplit(self.base_url).netloc:  # A login takes this header.
            headers["authorization"] = f"Bearer {self.key}"
        headers |= {name.lower(): value for name, value in extra_headers(self.sdk).items()}
        return {name: value for name, value in headers.items() if value}


def extra_headers(sdk: str) -> dict[str, str]:
    """Those that an SDK takes from the environment. They may hold a gateway's key."""
    headers = (
        {name: os.environ.get(variable, "") for name, variable in _OPENAI_HEADERS.items()}
        if sdk == "OPENAI"
        else {}
    )
    for line in os.environ.get(f"{sdk}_CUSTOM_HEADERS", "").splitlines():
        name, _, value = line.partition(":")
        headers[name.strip()] = value.strip()
    return headers
