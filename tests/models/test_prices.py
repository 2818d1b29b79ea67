import genai_prices
import pytest

from whatifd.models.names import inspect_name
from whatifd.models.prices import cost_usd, reported_usage


@pytest.mark.parametrize("model", ["claude-haiku-4-5", "gpt-4o", "gemini-2.5-pro", "perplexity/sonar"])
@pytest.mark.parametrize("sent", [700, 199_999, 200_000, 200_001, 600_000])
def test_a_price_is_the_librarys_own_also_across_tiers(model, sent):
    tokens = {"input_tokens": sent, "output_tokens": 321, "cache_read_tokens": 200, "cache_write_tokens": 100}
    provider, name = inspect_name(model).split("/")
    listed = genai_prices.calc_price(genai_prices.Usage(**tokens), name, provider_id=provider)
    assert cost_usd(model, **tokens) == pytest.approx(float(listed.total_price), rel=1e-9)


def test_a_local_model_is_free_and_an_unlisted_one_is_unknown():
    prices = [cost_usd(model, input_tokens=9, output_tokens=9) for model in ("hf/org/model", "in-house-7b")]
    assert prices == [0, None]


def test_a_runners_own_figure_stands_and_junk_is_no_usage():
    assert reported_usage({"input_tokens": 5, "cost_usd": 0.25}, model="gpt-4o").cost_usd == 0.25
    assert reported_usage({"input_tokens": "many", "output_tokens": -1}, model="gpt-4o") is None
