name: shop
experiment_shape: regression_check
source: {adapter: file, path: traces.jsonl}
selection: {baseline_cohort: {limit: 30}}
target: {runner: "python:agent:run"}
change: {system_prompt: You are a kind support agent.}
scorer: {score_fn: "python:scorer:score"}
