name: tenspeed
description: Installs tenspeed apart from the job's own Python, puts it on PATH, and runs one command.
inputs:
  run:
    description: What follows `tenspeed`, as in a shell. Give values from outside as variables.
    default: --version
  token:
    description: For the comment on a pull request. Workloads and builds do not get it.
    default: ${{ github.token }}
outputs:
  passed:
    description: Of gate, check, sweep, merge, suite run and diff --fail-slower; true or false.
    value: ${{ steps.tenspeed.outputs.passed }}
  report:
    description: The files that sweep or merge wrote, or that a suite's jobs left; one a line.
    value: ${{ steps.tenspeed.outputs.report }}
  folder:
    description: Of gate and suite run; where the logs and results are.
    value: ${{ steps.tenspeed.outputs.folder }}
  matrix:
    description: Of suite matrix; for fromJSON.
    value: ${{ steps.tenspeed.outputs.matrix }}
  verdict:
    description: Of gate and diff; faster, slower, same, changed (plans) or unknown (a side failed).
    value: ${{ steps.tenspeed.outputs.verdict }}
runs:
  using: composite
  steps:
    - id: place
      shell: bash
      run: python3 -I "$GITHUB_ACTION_PATH/action/install.py" locate
    - id: cache
      if: steps.place.outputs.ready != 'true'
      continue-on-error: true
      uses: actions/cache/restore@v5
      with:
        path: ${{ steps.place.outputs.folder }}
        key: ${{ steps.place.outputs.key }}
    - shell: bash
      run: python3 -I "$GITHUB_ACTION_PATH/action/install.py"
    # Saved now, since a job that fails would not save it at its end.
    - if: steps.place.outputs.ready != 'true' && steps.cache.outputs.cache-hit != 'true'
      continue-on-error: true
      uses: actions/cache/save@v5
      with:
        path: ${{ steps.place.outputs.folder }}
        key: ${{ steps.place.outputs.key }}
    - id: tenspeed
      shell: bash
      env:
        TENSPEED_ARGUMENTS: ${{ inputs.run }}
        TENSPEED_GITHUB_TOKEN: ${{ inputs.token }}
        TENSPEED_MATRIX: ${{ toJSON(matrix) }}
      run: |
        PATH="$RUNNER_TEMP/tenspeed/path:$PATH"
        eval "tenspeed $TENSPEED_ARGUMENTS"
