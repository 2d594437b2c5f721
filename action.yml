name: tenspeed
description: Installs tenspeed apart from the job's own Python, puts it on PATH, and runs one command.
inputs:
  run:
    description: What follows `tenspeed`, as in a shell. Give values from outside as variables.
    default: --version
outputs:
  passed:
    description: Of check, merge and suite run; true or false.
    value: ${{ steps.tenspeed.outputs.passed }}
  report:
    description: The files that sweep or merge wrote, or that a suite's jobs left; one a line.
    value: ${{ steps.tenspeed.outputs.report }}
  folder:
    description: Of suite run; where the logs and results are.
    value: ${{ steps.tenspeed.outputs.folder }}
  matrix:
    description: Of suite matrix; for fromJSON.
    value: ${{ steps.tenspeed.outputs.matrix }}
  verdict:
    description: Of diff; faster, slower or same.
    value: ${{ steps.tenspeed.outputs.verdict }}
runs:
  using: composite
  steps:
    - id: tenspeed
      shell: bash
      env:
        TENSPEED_ARGUMENTS: ${{ inputs.run }}
      run: |
        home="$RUNNER_TEMP/tenspeed"
        if [ ! -e "$home/path/tenspeed" ]; then
          python3 -m venv "$home"
          "$home/bin/pip" install --quiet -c "$GITHUB_ACTION_PATH/requirements.txt" "${GITHUB_ACTION_PATH}[postgres]"
          # Only the command goes on PATH, so that `python` is still the one that has ttnn.
          mkdir -p "$home/path"
          ln -s "$home/bin/tenspeed" "$home/path/"
          echo "$home/path" >> "$GITHUB_PATH"
        fi
        PATH="$home/path:$PATH"
        eval "tenspeed $TENSPEED_ARGUMENTS"
