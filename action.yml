name: whatifd
description: Replay production traces against a pull request, and post Ship, Don't Ship or Inconclusive.
branding: {icon: git-pull-request, color: blue}

inputs:
  command:
    description: fork, compare or impact.
    default: fork
  config:
    description: The config, from the working directory.
    default: whatifd.config.yaml
  working-directory:
    description: Where the command runs.
    default: .
  fail-on:
    description: For fork and compare, inconclusive (the default), dont-ship or none. For impact, high (the default), medium or none.
    default: ""
  comment-mode:
    description: update, new or off. The job summary is written under each.
    default: update
  if-changed:
    description: For fork, skip when there is nothing to test.
    default: "false"
  explain:
    description: For fork, after a block, find the edits at fault and judge the change without them.
    default: "false"
  profile:
    description: The privacy profile, if not the config's.
    default: ""
  trace-window-days:
    description: For impact, how many days of traces to read.
    default: ""
  behavioral-check:
    description: For impact, off, mock (the default) or real.
    default: ""
  on-error:
    description: For impact, fail (the default) or warn.
    default: ""
  args:
    description: More arguments for the command, quoted as for a shell.
    default: ""
  github-token:
    description: Posts the comment. The command itself never sees it.
    default: ${{ github.token }}
  install:
    description: Install the Action's whatifd in an environment of its own. With false, the Python on the PATH must have it.
    default: "true"
  packages:
    description: More for pip to install in that environment, such as what a score_fn imports. Split at spaces.
    default: ""
  without-secrets:
    description: For a pull request from a fork or Dependabot that gets no secrets, fail or skip.
    default: fail
  artifact:
    description: Upload the reports.
    default: "true"
  keep-runs:
    description: Keep run records, which hold no trace content, in the Actions cache.
    default: "true"
  cache-trace-content:
    description: Keep traces, replays and scores in that cache too. Forks' pull requests can read it.
    default: "false"

outputs:
  verdict:
    description: ship, dont_ship or inconclusive; for impact, its structural verdict; or skipped, or error.
    value: ${{ steps.run.outputs.verdict }}
  exit-code:
    description: The command's exit code.
    value: ${{ steps.run.outputs.exit-code }}
  report-json:
    description: The JSON report's path. Each path is empty where the file was not written.
    value: ${{ steps.run.outputs.report-json }}
  report-md:
    description: The Markdown report's path.
    value: ${{ steps.run.outputs.report-md }}
  report-html:
    description: The HTML report's path.
    value: ${{ steps.run.outputs.report-html }}
  report-junit:
    description: The JUnit file's path.
    value: ${{ steps.run.outputs.report-junit }}
  report-csv:
    description: The CSV file's path.
    value: ${{ steps.run.outputs.report-csv }}
  artifact-url:
    description: Where to download the reports.
    value: ${{ steps.artifact.outputs.artifact-url }}

runs:
  using: composite
  steps:
    - name: Install whatifd
      id: install
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        INSTALL: ${{ inputs.install }}
        PACKAGES: ${{ inputs.packages }}
      run: |
        if [ "$INSTALL" != true ]; then
          printf 'python=python\nagent=%s\n' "${WHATIFD_AGENT_PYTHON:-}" >> "$GITHUB_OUTPUT"
          exit
        fi
        for base in python python3 python3.1{4,3,2,1} /usr/bin/python3 ""; do
          "$base" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && break
        done
        if [ -z "$base" ]; then
          echo "::error title=whatifd::whatifd needs Python 3.11 or later. Add actions/setup-python before it."
          exit 2
        fi
        home="$RUNNER_TEMP/whatifd-env"
        "$base" -m venv "$home"
        if [ -d "$home/Scripts" ]; then bin="$home/Scripts"; else bin="$home/bin"; fi
        set -f
        # shellcheck disable=SC2086
        [ -z "$PACKAGES" ] || "$bin/python" -I -m pip install --quiet $PACKAGES
        "$bin/python" -I -m pip install --quiet "$GITHUB_ACTION_PATH"
        # Later steps get the command, and keep their own python.
        mkdir -p "$home/command" && cp "$bin/whatifd" "$home/command/"
        echo "$home/command" >> "$GITHUB_PATH"
        agent=$(python -c 'import sys; print(sys.executable)' 2>/dev/null || command -v python3 || true)
        printf 'python=%s\nagent=%s\n' "$bin/python" "${WHATIFD_AGENT_PYTHON:-$agent}" >> "$GITHUB_OUTPUT"

    - name: Check the inputs
      id: prepare
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        INPUT_COMMAND: ${{ inputs.command }}
        INPUT_CONFIG: ${{ inputs.config }}
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_COMMENT_MODE: ${{ inputs.comment-mode }}
        INPUT_IF_CHANGED: ${{ inputs.if-changed }}
        INPUT_EXPLAIN: ${{ inputs.explain }}
        INPUT_INSTALL: ${{ inputs.install }}
        INPUT_WITHOUT_SECRETS: ${{ inputs.without-secrets }}
        INPUT_ARTIFACT: ${{ inputs.artifact }}
        INPUT_KEEP_RUNS: ${{ inputs.keep-runs }}
        INPUT_CACHE_TRACE_CONTENT: ${{ inputs.cache-trace-content }}
        WHATIFD_OWN_PYTHON: ${{ steps.install.outputs.python }}
      run: |
        "$WHATIFD_OWN_PYTHON" -P -m whatifd.cli.action prepare

    - name: Restore earlier runs
      if: inputs.keep-runs == 'true'
      uses: actions/cache/restore@v5
      with:
        path: ${{ steps.prepare.outputs.kept }}
        key: ${{ steps.prepare.outputs.name }}-${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: ${{ steps.prepare.outputs.name }}-

    - name: Restore the last scores under any name, so that a renamed config is no fresh start
      if: inputs.keep-runs == 'true'
      uses: actions/cache/restore@v5
      with:
        path: ${{ steps.prepare.outputs.repeats }}
        key: repeats-${{ steps.prepare.outputs.name }}-${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: repeats-whatifd-

    - name: Restore earlier attempts' scores
      if: inputs.keep-runs == 'true'
      uses: actions/cache/restore@v5
      with:
        path: ${{ steps.prepare.outputs.repeats }}
        key: repeats-${{ steps.prepare.outputs.name }}-${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: repeats-${{ steps.prepare.outputs.name }}-

    - name: Run whatifd
      id: run
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        INPUT_FOLDER: ${{ steps.prepare.outputs.folder }}
        INPUT_COMMAND: ${{ inputs.command }}
        INPUT_CONFIG: ${{ inputs.config }}
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_IF_CHANGED: ${{ inputs.if-changed }}
        INPUT_EXPLAIN: ${{ inputs.explain }}
        INPUT_WITHOUT_SECRETS: ${{ inputs.without-secrets }}
        INPUT_FAIL_ON: ${{ inputs.fail-on }}
        INPUT_PROFILE: ${{ inputs.profile }}
        INPUT_TRACE_WINDOW_DAYS: ${{ inputs.trace-window-days }}
        INPUT_BEHAVIORAL_CHECK: ${{ inputs.behavioral-check }}
        INPUT_ON_ERROR: ${{ inputs.on-error }}
        WHATIFD_AGENT_PYTHON: ${{ steps.install.outputs.agent }}
        WHATIFD_OWN_PYTHON: ${{ steps.install.outputs.python }}
      run: |
        "$WHATIFD_OWN_PYTHON" -P -m whatifd.cli.action run

    - name: Keep this run
      if: inputs.keep-runs == 'true' && steps.run.outputs.report-json != ''
      continue-on-error: true
      uses: actions/cache/save@v5
      with:
        path: ${{ steps.prepare.outputs.kept }}
        key: ${{ steps.prepare.outputs.name }}-${{ github.run_id }}-${{ github.run_attempt }}

    - name: Keep this attempt's scores, so that a re-run adds to them
      if: inputs.keep-runs == 'true' && steps.run.outputs.report-json != ''
      continue-on-error: true
      uses: actions/cache/save@v5
      with:
        path: ${{ steps.prepare.outputs.repeats }}
        key: repeats-${{ steps.prepare.outputs.name }}-${{ github.run_id }}-${{ github.run_attempt }}

    - name: Upload the reports
      id: artifact
      if: inputs.artifact == 'true' && steps.run.outputs.report-json != ''
      continue-on-error: true
      uses: actions/upload-artifact@v6
      with:
        name: ${{ steps.prepare.outputs.name }}
        path: ${{ steps.prepare.outputs.folder }}
        overwrite: true

    - name: Post the report
      continue-on-error: true
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        GITHUB_TOKEN: ${{ inputs.github-token }}
        REPORT: ${{ steps.prepare.outputs.folder }}/report.json
        KIND: ${{ inputs.command }}
        CONFIG: ${{ inputs.config }}
        MODE: ${{ inputs.comment-mode }}
        CODE: ${{ steps.run.outputs.exit-code }}
        WHATIFD_OWN_PYTHON: ${{ steps.install.outputs.python }}
      run: |
        "$WHATIFD_OWN_PYTHON" -P -m whatifd comment "$REPORT" --kind "$KIND" --config "$CONFIG" --mode "$MODE" --exit-code "$CODE"

    - name: Apply the verdict
      shell: bash
      env:
        CODE: ${{ steps.run.outputs.exit-code }}
      run: exit "${CODE:-2}"
