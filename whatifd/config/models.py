"""The `models` section: gateways, aliases and prices."""

import re
from typing import Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, field_validator, model_validator

from whatifd.base.record import Record

ApiName = Literal["openai-chat", "openai-responses", "anthropic"]


class Price(Record):
    """Dollars for a million tokens."""

    input: float = Field(ge=0, allow_inf_nan=False, description="For tokens sent.")
    output: float = Field(ge=0, allow_inf_nan=False, description="For tokens written.")


class ModelConfig(Record):
    """Where one model's calls go, and what they cost."""

    api: ApiName | None = Field(None, description="The API that it speaks.")
    base_url: str | None = Field(None, description="Its endpoint, as its SDK would take it.")
    key_env: str | None = Field(None, description="The environment variable that holds its key.")
    price: Price | None = Field(None, description="In place of the list price.")

    @property
    def is_routed(self) -> bool:
        """Whether it says where calls go, and not only what they cost."""
        return bool(self.api or self.base_url)

    @field_validator("base_url")
    @classmethod
    def _is_a_base_url(cls, url: str | None) -> str | None:
        if url is not None and (problem := url_problem(url := url.strip())):
            raise ValueError(f"it {problem}. Write it like https://gateway.example.com/v1.")
        return url

    @field_validator("key_env")
    @classmethod
    def _is_a_name(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            raise ValueError("give the variable's name, such as GATEWAY_KEY, without $. Never write the key.")
        return name

    @model_validator(mode="after")
    def _key_has_its_host(self) -> Self:
        if self.key_env and not self.base_url:
            raise ValueError("key_env needs base_url, so that the key goes to no other host. Add it.")
        return self


def url_problem(url: str) -> str | None:
    """Why it cannot be a base URL. The answer does not quote it, since it may hold a password."""
    try:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or " " in url:
            raise ValueError
    except ValueError:
        return "is not an http or https URL"
    ending = re.search(r"/(chat/completions|responses|v1/messages)/?$", parts.path)
    return f"ends in {ending[0]}, which is added for you" if ending else None
