# Fails a pull request that slows an op, and names it. It has not run on GitHub; see docs/ci.md.
name: Perf gate
on: pull_request
jobs:
  gate:
    runs-on: ${{ vars.PERF_RUNNER }}
    steps:
      - uses: actions/checkout@v4
        with:
          submodules: recursive
      - run: ./build_metal.sh && ./create_venv.sh && echo "$PWD/python_env/bin" >> "$GITHUB_PATH"
      - uses: ./tenspeed
        with:
          run: profile --timeout 600 -o runs -- pytest models/demo.py -k decode
      - run: tenspeed check runs --targets models/perf_targets.json --junit gate.xml
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: perf-gate
          path: |
            runs
            gate.xml
