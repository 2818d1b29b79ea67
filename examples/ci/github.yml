# Save as .github/workflows/whatifd.yml, and put the whatifd repository's address in `uses`.
name: whatifd

on:
  pull_request:
    paths: ["agent/**", "prompts/**", "whatifd.config.yaml"]
  push: # Runs on main give pull requests their baseline and trend.
    branches: [main]
    paths: ["agent/**", "prompts/**", "whatifd.config.yaml"]

concurrency:
  group: whatifd-${{ github.ref }}
  cancel-in-progress: true

permissions:
  contents: read
  pull-requests: write

jobs:
  whatifd:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0 # The control runs the base commit.
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install -e . # Your agent's packages, which whatifd leaves alone. The builtin runner needs none.
      - uses: OWNER/whatifd@main
        with:
          config: whatifd.config.yaml
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          LANGFUSE_PUBLIC_KEY: ${{ secrets.LANGFUSE_PUBLIC_KEY }}
          LANGFUSE_SECRET_KEY: ${{ secrets.LANGFUSE_SECRET_KEY }}
          LANGFUSE_BASE_URL: ${{ vars.LANGFUSE_BASE_URL }}
