# A pull request against the scores in the committed ledger: only the new code runs.
# The study has baseline=ablate.INCUMBENT.
name: Evals against the incumbent

# A push to main stores the local models' replies, which pull requests then reuse.
on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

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
      - name: Check the ledger's receipts
        run: ablate ledger verify
      - uses: actions/cache/restore@v5
        with:
          path: .ablate/cache
          key: local-replies-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: local-replies-
      - name: Run the new code and gate
        run: pytest --ablate -m ablate -n auto --ablate-html report.html
      - uses: actions/cache/save@v5
        # After a red run too, so that running the job again gives the same verdict, for nothing.
        if: ${{ always() }}
        with:
          path: .ablate/cache
          key: local-replies-${{ github.run_id }}-${{ github.run_attempt }}
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: report
          path: report.html
