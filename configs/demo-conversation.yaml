# Don't Ship: on its own history, the same agent forgets the order and the customer gives up.
experiment_shape: regression_check
search_path: ..  # The checkout, so that this runs from any folder.
source:
  adapter: file
  path: examples/support_agent/claims.jsonl
target:
  runner: python:examples.support_agent.claims:run
  fork: conversation
  user_model: python:examples.support_agent.claims_rules:customer
selection:
  baseline_cohort: {limit: 30}
change:
  prompt_edits:
    - {find: Name the order in each reply., replace: Do not repeat what the customer said.}
scorer:
  score_fn: python:examples.support_agent.claims_rules:settled
