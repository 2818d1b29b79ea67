"""Prices, from the list that ships with genai-prices."""

from functools import cache
from typing import TYPE_CHECKING

from whatifd.models.names import inspect_name

if TYPE_CHECKING:
    from genai_prices.types import PriceCalculation

_RUN_LOCALLY = ("hf", "mockllm", "ollama", "llama-cpp-python", "vllm", "sglang")


def cost_usd(
    model: str,
    *,
    input_tokens: int,
    output_tokens: int,
    cache_read_tokens: int = 0,
    cache_write_tokens: int = 0,
) -> float | None:
    """The list price of one call, or `None` where it is unknown. `input_tokens` includes cached ones."""
    if model.partition("/")[0] in _RUN_LOCALLY:
        return 0.0
    if (listed := _listed(model)) is None:
        return None
    from genai_prices import Usage

    usage = Usage(
        input_tokens=input_tokens,
        output_tokens=output_tokens,
        cache_read_tokens=cache_read_tokens,
        cache_write_tokens=cache_write_tokens,
    )
    return float(listed.model_price.calc_price(usage)["total_price"])


@cache
def _listed(model: str) -> "PriceCalculation | None":
    from genai_prices import Usage, calc_price

    provider, _, name = (inspect_name(model) or f"/{model}").partition("/")
    if provider == "openai-api":
        provider, _, name = name.partition("/")
    try:
        return calc_price(Usage(input_tokens=1), name, provider_id=provider or None)
    except LookupError:
        return None
