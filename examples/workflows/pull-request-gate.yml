# For tt-metal: fails a pull request that slows a model, and names the ops.
# See docs/guides/pull-request.md.
name: Perf gate
on: pull_request
permissions:
  contents: read
  pull-requests: write # for the comment
concurrency:
  group: perf-gate-${{ github.ref }}
  cancel-in-progress: true
jobs:
  gate:
    # A fork's code does not get to run on your machines.
    if: github.event.pull_request.head.repo.full_name == github.repository
    runs-on: [N300, in-service, bare-metal, pipeline-perf] # the SKU wh_n300_perf; it must be able to build
    timeout-minutes: 180
    env:
      TT_METAL_HOME: ${{ github.workspace }}
      PYTHONPATH: ${{ github.workspace }}
    steps:
      - uses: actions/checkout@v6
        with:
          submodules: recursive
      - run: echo "$PWD/python_env/bin" >> "$GITHUB_PATH"
      - uses: ./tenspeed
        with:
          run: >-
            gate --fail-slower 2 --build './build_metal.sh; test -d python_env || ./create_venv.sh'
            profile --repeat 3 --timeout 1200 -- pytest
            models/demos/vision/classification/resnet50/wormhole/tests/test_resnet50_performant.py::test_run_resnet50_inference
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v7
        with:
          name: perf-gate
          path: generated/tenspeed/gates
          overwrite: true # when the job is run again
