"""The `models` section: gateways, aliases and prices."""

from typing import Literal

from pydantic import Field

from whatifd.base.record import Record

ApiName = Literal["openai-chat", "openai-responses", "anthropic"]


class Price(Record):
    """Dollars for a million tokens."""

    input: float = Field(ge=0, description="For tokens sent.")
    output: float = Field(ge=0, description="For tokens written.")


class ModelConfig(Record):
    """Where one model's calls go, and what they cost."""

    api: ApiName | None = Field(None, description="The API that it speaks.")
    base_url: str | None = Field(None, description="Its endpoint, as its SDK would take it.")
    key_env: str | None = Field(None, description="The environment variable that holds its key.")
    price: Price | None = Field(None, description="In place of the list price.")
