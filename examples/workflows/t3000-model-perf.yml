# The T3000 model tests: a job for each model. It has not run on GitHub; see docs/ci.md.
name: T3000 model perf
on: [workflow_call, workflow_dispatch]
jobs:
  plan:
    runs-on: ubuntu-latest
    outputs:
      matrix: ${{ steps.plan.outputs.matrix }}
    steps:
      - uses: actions/checkout@v4
        with:
          submodules: true
      - id: plan
        uses: ./tenspeed
        with:
          run: suite matrix tests/model_perf.yaml --sku wh_llmbox_perf --sku-config .github/sku_config.yaml
  measure:
    needs: plan
    if: needs.plan.outputs.matrix != '[]'
    name: ${{ matrix.test.name }}
    runs-on: ${{ matrix.test.runs_on }}
    strategy:
      fail-fast: false
      matrix:
        test: ${{ fromJSON(needs.plan.outputs.matrix) }}
    steps:
      - uses: actions/checkout@v4
        with:
          submodules: true
      - uses: actions/download-artifact@v4
        with:
          name: TTMetal_build_wormhole_b0
      - run: tar -xf ttm_wormhole_b0.tar && echo "$PWD/python_env/bin" >> "$GITHUB_PATH"
      - uses: ./tenspeed
        env:
          JOB: ${{ matrix.test.job }}
          SLACK_WEBHOOK_URL: ${{ github.ref == 'refs/heads/main' && secrets.SLACK_WEBHOOK_URL || '' }}
        with:
          run: >-
            suite run tests/model_perf.yaml --sku wh_llmbox_perf --name "$JOB" --governor
            --sku-config .github/sku_config.yaml
            --require-mount /mnt/MLPerf/bit_error_tests --require-hugepages 4
            --repair 'sudo systemctl restart mnt-MLPerf.mount tenstorrent-hugepages.service'
      - id: merge
        if: ${{ !cancelled() }}
        uses: ./tenspeed
        with:
          run: merge perf_*.csv
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: perf-report-csv-${{ strategy.job-index }}
          path: |
            ${{ steps.merge.outputs.report }}
            generated/suite
