# The scheduled single-card device tests. It has not run on GitHub; see docs/ci.md.
name: Device perf
on:
  schedule:
    - cron: 0 2,7,10,14,17,20,23 * * *
  workflow_dispatch:
jobs:
  build:
    uses: ./.github/workflows/build-artifact.yaml
    with:
      tracy: true
  measure:
    needs: build
    runs-on: ${{ matrix.runs_on }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - {sku: wh_n300_perf, arch: wormhole_b0, runs_on: [perf-wormhole_b0, self-reset]}
    steps:
      - uses: actions/checkout@v4
        with:
          submodules: true
      - uses: actions/download-artifact@v4
        with:
          name: TTMetal_build_${{ matrix.arch }}_profiler
      - run: tar -xf ttm_*.tar && echo "$PWD/python_env/bin" >> "$GITHUB_PATH"
      - uses: ./tenspeed
        env:
          SLACK_WEBHOOK_URL: ${{ github.ref == 'refs/heads/main' && secrets.SLACK_WEBHOOK_URL || '' }}
        with:
          run: >-
            suite run tests/pipeline_reorg/models_device_perf_tests.yaml --sku ${{ matrix.sku }}
            --require-mount /mnt/MLPerf/bit_error_tests --repair 'sudo systemctl restart mnt-MLPerf.mount'
      - id: merge
        if: ${{ !cancelled() }}
        uses: ./tenspeed
        with:
          run: merge device_perf_*.csv
      - if: ${{ !cancelled() }} # the records' names have colons, which an artifact's may not
        run: tar -cf benchmark_data.tar --ignore-failed-read generated/benchmark_data
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: device-perf-report-csv-${{ matrix.sku }}
          path: |
            ${{ steps.merge.outputs.report }}
            generated/suite
            benchmark_data.tar
