# whatifd compare: the small model and the terse prompt cost least, but both lose facts.
experiment_shape: regression_check
search_path: ..  # The checkout, so that this runs from any folder.
source:
  adapter: file
  path: examples/support_agent/traces.jsonl
target:
  runner: python:examples.support_agent.models:run
models:  # Dollars for a million tokens.
  large: {price: {input: 5, output: 25}}
  medium: {price: {input: 1, output: 5}}
  small: {price: {input: 0.2, output: 1}}
control:
  model: large
candidates:
  small: {model: small}
  medium: {model: medium}
  medium-terse: {model: medium, system_prompt_file: examples/support_agent/prompts/terse.md}
  large-friendly: {system_prompt_file: examples/support_agent/prompts/friendly.md}
choose: cheapest
scorer:
  adapter: inspect_ai
  score_fn: python:examples.support_agent.scorer:gives_the_facts
