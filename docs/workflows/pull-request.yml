# A pull request against its base branch, as two live arms. The study reads the base's prompt with
# ablate.read_at(os.environ["BASE_REF"], ...), so a hosted model's drift hits both arms alike.
name: Evals against main

# A push to main stores the replies that pull requests then reuse.
on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read
  pull-requests: write

concurrency:
  group: evals-${{ github.ref }}
  cancel-in-progress: true

jobs:
  evals:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
        with:
          # The checkout is the pull request merged into its base, so its first parent is the base.
          fetch-depth: 2
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: pip install -r requirements.txt
      - uses: actions/cache/restore@v5
        with:
          path: .ablate/cache
          key: replies-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: replies-
      - name: Run both arms and gate
        run: >-
          pytest --ablate -m ablate --ablate-budget 5 --ablate-reuse 24h
          --ablate-md report.md --ablate-html report.html
        env:
          BASE_REF: HEAD^1
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
      - uses: actions/cache/save@v5
        # After a red run too, so that running the job again gives the same verdict, for nothing.
        if: ${{ always() }}
        with:
          path: .ablate/cache
          key: replies-${{ github.run_id }}-${{ github.run_attempt }}
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: report
          path: report.html
      - name: Comment on the pull request
        # A fork's token cannot comment. Its job summary has the same text.
        if: ${{ !cancelled() && github.event_name == 'pull_request' && !github.event.pull_request.head.repo.fork }}
        shell: bash
        # Every workflow comments as the same bot, so this one finds its own comment by its first line.
        run: |
          {
            echo "$MARKER"
            cat report.md 2>/dev/null || echo "The evals wrote no report for the last push. See the job's log."
          } > comment.md
          own='.[] | select(.user.login == "github-actions[bot]" and (.body | startswith(env.MARKER))) | .id'
          id=$(gh api "repos/$REPO/issues/$NUMBER/comments" --paginate --jq "$own" | tail -n 1)
          if [ -n "$id" ]; then
            gh api --method PATCH "repos/$REPO/issues/comments/$id" --field body=@comment.md --silent
          else
            gh api --method POST "repos/$REPO/issues/$NUMBER/comments" --field body=@comment.md --silent
          fi
        env:
          GH_TOKEN: ${{ github.token }}
          REPO: ${{ github.repository }}
          NUMBER: ${{ github.event.pull_request.number }}
          MARKER: "<!-- pytest-ablate: ${{ github.workflow }} -->"
