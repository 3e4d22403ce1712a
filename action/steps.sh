#!/usr/bin/env bash
# The steps of the GitHub action in action.yml, which gives each its variables: history, run or comment.
set -euo pipefail

# Fetch enough history to find where the branch left its base, and say which ref that is.
history() {
  local branch=${AGAINST:-${GITHUB_BASE_REF:-}} deepen=()
  if [ "${GITHUB_EVENT_NAME:-}" = pull_request_target ]; then
    echo "pull_request_target checks out the base, which would be compared with itself. Use pull_request." >&2
    exit 2
  fi
  if [ "$(git rev-parse --is-shallow-repository)" = true ]; then deepen=(--unshallow); fi
  # The token is in no file and no command line. The empty value drops one that the checkout has kept.
  local header="http.${GITHUB_SERVER_URL:-https://github.com}/.extraheader" basic
  basic=$(printf 'x-access-token:%s' "$GH_TOKEN" | base64 | tr -d '\n')
  GIT_CONFIG_COUNT=2 GIT_CONFIG_KEY_0=$header GIT_CONFIG_VALUE_0='' \
    GIT_CONFIG_KEY_1=$header GIT_CONFIG_VALUE_1="AUTHORIZATION: basic $basic" \
    git fetch --quiet --tags "${deepen[@]}" origin "$(git rev-parse HEAD)" '+refs/heads/*:refs/remotes/origin/*'
  # A push may bring several commits. After a new branch or a forced push, git lacks the one before it.
  if [ -z "$branch" ] && git cat-file -e "${BEFORE:-none}^{commit}" 2>/dev/null; then branch=$BEFORE; fi
  echo "against=${branch:-HEAD^}" >>"$GITHUB_OUTPUT"
}

run() {
  local more
  read -r -d '' -a more <<<"$ARGUMENTS" || true
  [ -z "$REASON" ] || more+=("--ablate-reason=$REASON")
  mkdir -p "$FOLDER"
  # With a space in place of =, pytest would take that folder for a test path, and miss the project's settings.
  pytest -m ablate --ablate-against="$AGAINST" --ablate-reuse="$REUSE" --ablate-dir="$FOLDER" \
    --ablate-md="$FOLDER/report.md" --ablate-html="$FOLDER/report.html" "${more[@]}"
}

# Every workflow comments as the same bot, so this one finds its own comment by its first line.
comment() {
  export MARKER="<!-- pytest-ablate: $GITHUB_WORKFLOW, $NAME -->"
  mkdir -p "$FOLDER"
  {
    echo "$MARKER"
    cat "$FOLDER/report.md" 2>/dev/null || echo "The evals wrote no report for the last push. See the job's log."
  } >"$FOLDER/comment.md"
  local own='.[] | select(.user.type == "Bot" and (.body | startswith(env.MARKER))) | .id' id
  local issues="repos/$GITHUB_REPOSITORY/issues"
  id=$(gh api "$issues/$NUMBER/comments" --paginate --jq "$own" | tail -n 1)
  if [ -n "$id" ]; then
    gh api --method PATCH "$issues/comments/$id" --field "body=@$FOLDER/comment.md" --silent
  else
    gh api --method POST "$issues/$NUMBER/comments" --field "body=@$FOLDER/comment.md" --silent
  fi
}

case ${1:-} in
  history | run | comment) "$1" ;;
  *) echo "usage: steps.sh history | run | comment" >&2; exit 2 ;;
esac
