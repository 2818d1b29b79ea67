"""Where traces come from, and how each cohort is drawn from them."""

from whatifd.sources.adapters import fetch_traces, iter_traces, open_sample, source_urls
from whatifd.sources.langfuse.prompts import managed_prompt
from whatifd.sources.langfuse.write_back import write_scores
from whatifd.sources.sample import Sample

__all__ = [
    "Sample",
    "fetch_traces",
    "iter_traces",
    "managed_prompt",
    "open_sample",
    "source_urls",
    "write_scores",
]
