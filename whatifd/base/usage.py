"""What a replay or a score used."""

from dataclasses import dataclass, field
from typing import Literal

Served = Literal["recorded", "repeated", "missed", "live", "simulated", "fixed"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Usage:
    """Model use. `input_tokens` includes cached ones; `cost_usd` is `None` where a price is unknown.

    `priced_as` is the model whose price gave the cost, if there is just one.
    """

    model_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = 0.0
    priced_as: str | None = field(default=None, compare=False)

    def __add__(self, other: "Usage") -> "Usage":
        mine, theirs = self.cost_usd, other.cost_usd
        models = {each.priced_as for each in (self, other) if each.model_calls or each.cost_usd != 0}
        return Usage(
            model_calls=self.model_calls + other.model_calls,
            input_tokens=self.input_tokens + other.input_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            cost_usd=None if mine is None or theirs is None else mine + theirs,
            priced_as=models.pop() if len(models) == 1 else None,
        )
