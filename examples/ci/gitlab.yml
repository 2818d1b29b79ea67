# Include this file, and write a job that extends .whatifd and sets WHATIFD_INSTALL.
# Its before_script installs your agent's packages. whatifd gets an environment of its own.
# To get a comment, set a masked GITLAB_TOKEN variable to an access token with the api scope.
.whatifd:
  image: python:3.12
  interruptible: true
  variables:
    GIT_DEPTH: "0" # The control runs the base commit.
    WHATIFD_INSTALL: "" # whatifd's git URL, as pip takes it. Leave it empty if the image has whatifd.
    WHATIFD_PACKAGES: "" # More for pip to install beside it, such as what a score_fn imports. Split at spaces.
    WHATIFD_PYTHON: python3 # whatifd needs 3.11 or later.
    WHATIFD_COMMAND: fork # Or impact.
    WHATIFD_CONFIG: whatifd.config.yaml
    WHATIFD_HOME: .whatifd # The folder beside the config.
    WHATIFD_ARGS: "" # Such as --fail-on dont-ship. Split at spaces.
    WHATIFD_COMMENT_MODE: update # Or new, or off.
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  script:
    - |
      set -f
      whatifd=whatifd
      if [ -n "$WHATIFD_INSTALL" ]; then
        home=$(mktemp -d)
        "$WHATIFD_PYTHON" -m venv "$home"
        # shellcheck disable=SC2086
        [ -z "$WHATIFD_PACKAGES" ] || "$home/bin/python" -I -m pip install --quiet $WHATIFD_PACKAGES
        "$home/bin/python" -I -m pip install --quiet "$WHATIFD_INSTALL"
        whatifd=$home/bin/whatifd
      elif ! command -v whatifd >/dev/null; then
        echo "error: set WHATIFD_INSTALL to whatifd's git URL, as in git+https://HOST/OWNER/whatifd@main."
        exit 2
      fi
      agent=$(python -c 'import sys; print(sys.executable)' 2>/dev/null || command -v python3 || true)
      export WHATIFD_AGENT_PYTHON="${WHATIFD_AGENT_PYTHON:-$agent}"
      out="whatifd-report"
      rm -rf "$out"
      set -- --output-json "$out/report.json" --output-md "$out/report.md"
      if [ "$WHATIFD_COMMAND" = fork ]; then
        set -- "$@" --output-html "$out/report.html" --output-junit "$out/junit.xml" --output-csv "$out/scores.csv"
      fi
      code=0
      # shellcheck disable=SC2086
      GITLAB_TOKEN='' "$whatifd" "$WHATIFD_COMMAND" --config "$WHATIFD_CONFIG" $WHATIFD_ARGS "$@" || code=$?
      "$whatifd" comment "$out/report.json" --kind "$WHATIFD_COMMAND" --config "$WHATIFD_CONFIG" \
        --mode "$WHATIFD_COMMENT_MODE" --exit-code "$code" || true
      exit "$code"
  cache:
    key: whatifd-$CI_JOB_NAME_SLUG-$CI_COMMIT_REF_SLUG
    fallback_keys: [whatifd-$CI_JOB_NAME_SLUG-$CI_DEFAULT_BRANCH]
    when: always
    paths: [$WHATIFD_HOME/runs/*.json, $WHATIFD_HOME/repeats]
  artifacts:
    when: always
    paths: [whatifd-report]
    reports:
      junit: whatifd-report/junit.xml
