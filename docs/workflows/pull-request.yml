# A pull request against the code of its base branch. Both run now, so a hosted model's drift hits them alike.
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
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: pip install -r requirements.txt
      # Name the repository that you install pytest-ablate from, and its commit.
      - uses: OWNER/pytest-ablate@COMMIT
        with:
          arguments: --ablate-budget 5
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
