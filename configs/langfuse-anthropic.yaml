# Last week's Langfuse traces, replayed with a new prompt and judged by Claude. No runner to write.
# Needs LANGFUSE_BASE_URL, LANGFUSE_PUBLIC_KEY, LANGFUSE_SECRET_KEY and ANTHROPIC_API_KEY.
experiment_shape: regression_check
search_path: ..
source:
  adapter: langfuse
target:
  runner: builtin
selection:
  baseline_cohort: {limit: 30, max_limit: 320, filter: "score-above:0.8,since:7d"}
change:
  system_prompt_file: examples/support_agent/prompts/friendly.md  # Put your own here.
scorer:
  judge_provider: anthropic
  judge_model_id: claude-haiku-4-5
budget:
  max_usd: 5
