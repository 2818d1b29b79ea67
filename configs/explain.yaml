# Don't Ship: one of the new prompt's five edits loses the return fee. Run it with --explain to find which.
experiment_shape: regression_check
search_path: ..  # The checkout, so that this runs from any folder.
source:
  adapter: file
  path: examples/support_agent/traces.jsonl
target:
  runner: python:examples.support_agent.agent:run
selection:
  baseline_cohort: {limit: 40, filter: "score-above:0.8"}
change:
  system_prompt_file: examples/support_agent/prompts/rewrite.md
scorer:
  adapter: inspect_ai
  score_fn: python:examples.support_agent.scorer:gives_the_facts
reporting:
  profile: review  # Shows the edits' words and what broke.
