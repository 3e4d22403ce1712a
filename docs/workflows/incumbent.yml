# A pull request against the scores in the committed ledger: only the new code runs.
# The study has baseline=ablate.INCUMBENT.
name: Evals against the incumbent

on: pull_request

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
      - name: Run the new code and gate
        run: pytest --ablate -m ablate -n auto --ablate-html report.html
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: report
          path: report.html
