"""Prices, from the list that ships with genai-prices."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from functools import cache
from typing import TYPE_CHECKING, Any

from whatifd.base.usage import Usage
from whatifd.config.models import ModelConfig
from whatifd.models.names import RUN_LOCALLY, inspect_name

if TYPE_CHECKING:
    from genai_prices.types import PriceCalculation

_LISTED_AS = {"vertex_ai": "google", "bedrock": "aws", "azure_ai": "azure", "together_ai": "together"}
_BAND = 1000  # Price tiers begin at whole thousands of input tokens.


class Prices:
    """The price under `models`, where a model has one, and else its list price."""

    def __init__(self, configured: Callable[[str], ModelConfig | None] = lambda model: None) -> None:
        self._configured = cache(configured)

    def cost_usd(self, model: str, usage: Usage, cache_read: int = 0, cache_write: int = 0) -> float | None:
        """For one call. A configured price has no discount for cached tokens."""
        sent, written = usage.input_tokens, usage.output_tokens
        if (entry := self._configured(model)) and entry.price:
            return round((sent * entry.price.input + written * entry.price.output) / 1e6, 12)
        return cost_usd(
            model,
            input_tokens=sent,
            output_tokens=written,
            cache_read_tokens=cache_read,
            cache_write_tokens=cache_write,
        )

    def priced(self, model: str, usage: Usage, cache_read: int = 0, cache_write: int = 0) -> Usage:
        return replace(usage, cost_usd=self.cost_usd(model, usage, cache_read, cache_write), priced_as=model)

    def corrected(self, stored: Usage) -> Usage:
        """At the price that `models` gives now, which may have been added or mended since."""
        model = stored.priced_as
        return self.priced(model, stored) if model and (e := self._configured(model)) and e.price else stored


def cost_usd(
    model: str,
    *,
    input_tokens: int,
    output_tokens: int,
    cache_read_tokens: int = 0,
    cache_write_tokens: int = 0,
) -> float | None:
    """The list price of one call, or `None` where it is unknown. `input_tokens` includes cached ones."""
    if model.partition("/")[0] in RUN_LOCALLY:
        return 0.0
    if (rates := _rates(model, -(-input_tokens // _BAND) * _BAND or _BAND)) is None:
        return None
    amounts = (1, input_tokens, output_tokens, cache_read_tokens, cache_write_tokens)
    return round(sum(rate * amount for rate, amount in zip(rates, amounts, strict=True)), 12)


@cache
def _rates(model: str, sent: int) -> tuple[float, ...] | None:
    """For a request of about that size: its fee, and what a token of each kind adds.

    Asking the library about each call would take a third of the main process's CPU.
    """
    if (listed := _listed(model)) is None:
        return None
    import genai_prices

    def price(**tokens: Any) -> Decimal:
        usage = genai_prices.Usage(**{"input_tokens": sent, **tokens})
        return listed.model_price.calc_price(usage)["total_price"]

    fee, base = price(input_tokens=0), price()
    extras = (price(**{f"{kind}_tokens": 1}) - base for kind in ("output", "cache_read", "cache_write"))
    return tuple(map(float, (fee, (base - fee) / sent, *extras)))


@cache
def _listed(model: str) -> "PriceCalculation | None":
    import genai_prices

    provider, _, name = (inspect_name(model) or f"/{model}").partition("/")
    if provider in ("openai-api", "openai", "anthropic") and "/" in name:
        return _listed(name)
    readings = [(_LISTED_AS.get(provider, provider) or None, name)]
    if provider in ("anthropic", "google"):  # OpenRouter's own spellings, such as claude-sonnet-4.5.
        readings.append(("openrouter", model))
    for seller, sold in readings:
        with suppress(LookupError):
            return genai_prices.calc_price(genai_prices.Usage(input_tokens=1), sold, provider_id=seller)
    return None


def reported_usage(
    report: Mapping[str, Any] | None, *, model: str | None, prices: Prices | None = None
) -> Usage | None:
    """What a runner says that it used, priced for the model that it names, or else for `model`."""
    numbers = {k: v for k, v in (report or {}).items() if type(v) in (int, float) and 0 <= v < 1e15}
    if not (report and numbers):
        return None
    sent, written = (int(numbers.get(f"{side}_tokens", 0)) for side in ("input", "output"))
    usd, name = numbers.get("cost_usd"), report.get("model") or model
    usage = Usage(
        model_calls=int(numbers.get("model_calls", 1)), input_tokens=sent, output_tokens=written, cost_usd=usd
    )
    return (prices or Prices()).priced(str(name), usage) if usd is None and name else usage
