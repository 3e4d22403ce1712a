# One study over four machines. The shards only run trials; the merge tops up and gates.
name: Evals in shards

# A push to main stores the replies that pull requests then reuse.
on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  shard:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0 # for a baseline at a git ref
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: pip install -r requirements.txt
      - uses: actions/cache/restore@v5
        with:
          path: ${{ runner.temp }}/ablate/cache
          key: shard-${{ matrix.shard }}-replies-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: shard-${{ matrix.shard }}-replies-
      - name: Run one shard
        run: >-
          pytest --ablate -m ablate -n auto --ablate-reuse 24h
          --ablate-shard "$SHARD/4" --ablate-dir="$RUNNER_TEMP/ablate"
        env:
          SHARD: ${{ matrix.shard }}
      - uses: actions/cache/save@v5
        # After a red run too, so that running the job again gives the same verdict, for nothing.
        if: ${{ always() }}
        with:
          path: ${{ runner.temp }}/ablate/cache
          key: shard-${{ matrix.shard }}-replies-${{ github.run_id }}-${{ github.run_attempt }}
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: shard-${{ matrix.shard }}
          path: ${{ runner.temp }}/ablate/runs
          overwrite: true

  gate:
    needs: shard
    # GitHub counts a skipped job as passed, so the gate must run, and fail, when a shard does not finish.
    if: ${{ always() }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: pip install -r requirements.txt
      - uses: actions/download-artifact@v7
        with:
          pattern: shard-*
          path: ${{ runner.temp }}/shards
          merge-multiple: true
      - uses: actions/cache/restore@v5
        with:
          path: .ablate/cache
          key: top-up-replies-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: top-up-replies-
      - name: Merge, top up and gate
        run: >-
          pytest --ablate -m ablate --ablate-reuse 24h
          --ablate-merge="$RUNNER_TEMP/shards" --ablate-html report.html
      - uses: actions/cache/save@v5
        # After a red run too, so that running the job again gives the same verdict, for nothing.
        if: ${{ always() }}
        with:
          path: .ablate/cache
          key: top-up-replies-${{ github.run_id }}-${{ github.run_attempt }}
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: report
          path: report.html
