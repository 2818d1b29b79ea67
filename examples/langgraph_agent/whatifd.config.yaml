# Put your traces in traces/, and set ANTHROPIC_API_KEY.
experiment_shape: regression_check
source:
  path: "traces/*.jsonl"
target:
  runner: "python:agent:run"
change:
  system_prompt: Look the order up, then answer in one sentence.
