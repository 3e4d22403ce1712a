name: pytest-ablate
description: Gate a pull request against its base branch, and report the verdict in one comment.

inputs:
  against:
    description: The ref to compare with. The default is a pull request's base, or for a push what the branch held before.
    default: ""
  arguments:
    description: More arguments for pytest, such as a folder or --ablate-budget 5. They are split at spaces.
    default: ""
  reason:
    description: Why this pull request may change the system and weaken the suite at once. Leave it empty otherwise.
    default: ""
  reuse:
    description: How old a stored reply may be, or off. With off, no replies are kept between jobs.
    default: 24h
  working-directory:
    description: Where pytest runs.
    default: "."
  name:
    description: Tells apart the comments, reports and caches of several uses in one repository.
    default: evals
  token:
    description: Fetches the history, and writes the comment.
    default: ${{ github.token }}

runs:
  using: composite
  steps:
    - id: history
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      run: bash "$GITHUB_ACTION_PATH/action/steps.sh" history
      env:
        AGAINST: ${{ inputs.against }}
        BEFORE: ${{ github.event.before }}
        GH_TOKEN: ${{ inputs.token }}
    - uses: actions/cache/restore@v5
      if: ${{ inputs.reuse != 'off' }}
      with:
        path: ${{ runner.temp }}/ablate-${{ inputs.name }}/cache
        key: ablate-${{ inputs.name }}-${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: ablate-${{ inputs.name }}-
    - shell: bash
      working-directory: ${{ inputs.working-directory }}
      run: bash "$GITHUB_ACTION_PATH/action/steps.sh" run
      env:
        AGAINST: ${{ steps.history.outputs.against }}
        ARGUMENTS: ${{ inputs.arguments }}
        REASON: ${{ inputs.reason }}
        REUSE: ${{ inputs.reuse }}
        FOLDER: ${{ runner.temp }}/ablate-${{ inputs.name }}
    # After a red run too, so that running the job again gives the same verdict, for nothing.
    - uses: actions/cache/save@v5
      if: ${{ always() && inputs.reuse != 'off' }}
      with:
        path: ${{ runner.temp }}/ablate-${{ inputs.name }}/cache
        key: ablate-${{ inputs.name }}-${{ github.run_id }}-${{ github.run_attempt }}
    - uses: actions/upload-artifact@v7
      if: ${{ !cancelled() }}
      with:
        name: ${{ inputs.name }}-report
        path: ${{ runner.temp }}/ablate-${{ inputs.name }}/report.html
        overwrite: true
    # A fork's token cannot comment. Its job summary has the same text.
    - if: ${{ !cancelled() && github.event_name == 'pull_request' && !github.event.pull_request.head.repo.fork }}
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/action/steps.sh" comment
      env:
        GH_TOKEN: ${{ inputs.token }}
        NUMBER: ${{ github.event.pull_request.number }}
        NAME: ${{ inputs.name }}
        FOLDER: ${{ runner.temp }}/ablate-${{ inputs.name }}
