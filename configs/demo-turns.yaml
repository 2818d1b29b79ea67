# Ship: from the recorded history, each turn of the terser claims agent is as good as before.
experiment_shape: regression_check
search_path: ..  # The checkout, so that this runs from any folder.
source:
  adapter: file
  path: examples/support_agent/claims.jsonl
target:
  runner: python:examples.support_agent.claims:run
selection:
  baseline_cohort: {limit: 60}
change:
  prompt_edits:
    - {find: Name the order in each reply., replace: Do not repeat what the customer said.}
scorer:
  score_fn: python:examples.support_agent.claims_rules:settled
