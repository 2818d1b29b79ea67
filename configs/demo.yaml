# Ship: the new prompt fixes the answers about delayed orders, and breaks nothing.
experiment_shape: failure_rescue
search_path: ..  # The checkout, so that this runs from any folder.
source:
  adapter: file
  path: examples/support_agent/traces.jsonl
target:
  runner: python:examples.support_agent.agent:run
selection:
  failure_cohort: {limit: 20, filter: "score-below:0.5"}
  baseline_cohort: {limit: 30, filter: "score-above:0.8"}
change:
  system_prompt_file: examples/support_agent/prompts/delays.md
scorer:
  adapter: inspect_ai
  score_fn: python:examples.support_agent.scorer:gives_the_facts
