# Include this file, and write a job that extends .whatifd and installs whatifd in its before_script.
# To get a comment, set a masked GITLAB_TOKEN variable to an access token with the api scope.
.whatifd:
  image: python:3.12
  interruptible: true
  variables:
    GIT_DEPTH: "0" # The control runs the base commit.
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
      out=whatifd-report
      rm -rf "$out"
      set -f -- --output-json "$out/report.json" --output-md "$out/report.md"
      if [ "$WHATIFD_COMMAND" = fork ]; then
        set -- "$@" --output-html "$out/report.html" --output-junit "$out/junit.xml" --output-csv "$out/scores.csv"
      fi
      code=0
      # shellcheck disable=SC2086
      GITLAB_TOKEN='' whatifd "$WHATIFD_COMMAND" --config "$WHATIFD_CONFIG" $WHATIFD_ARGS "$@" || code=$?
      whatifd comment "$out/report.json" --kind "$WHATIFD_COMMAND" --config "$WHATIFD_CONFIG" \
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
