# For tt-metal: the single-card device tests, a job for each.
# See docs/reference/ci.md.
name: Device perf
on:
  schedule:
    - cron: 0 7 * * *
  workflow_dispatch:
  workflow_call: # give it `secrets: inherit`, and the permissions of `build`
permissions:
  contents: read
  packages: read
concurrency: device-perf-${{ github.ref }}
jobs:
  build:
    uses: ./.github/workflows/build-artifact.yaml
    permissions:
      contents: read
      packages: write # it pushes the container image
    secrets: inherit
    with:
      tracy: true
      build-inplace-wheel: true
  plan:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    outputs:
      matrix: ${{ steps.plan.outputs.matrix }}
    steps:
      - uses: actions/checkout@v6
        with:
          submodules: true
      - id: plan
        uses: ./tenspeed
        with:
          run: >-
            suite matrix tests/pipeline_reorg/models_device_perf_tests.yaml
            --sku wh_n150 --sku bh_p150 --sku-config .github/sku_config.yaml
  measure:
    needs: [build, plan]
    name: ${{ matrix.test.name }}
    runs-on: ${{ matrix.test.runs_on }}
    timeout-minutes: 120 # each test has its own, in the registry
    strategy:
      fail-fast: false
      matrix:
        test: ${{ fromJSON(needs.plan.outputs.matrix) }}
    container:
      image: ${{ needs.build.outputs.dev-docker-image }}
      options: --device /dev/tenstorrent --privileged -v /sys:/sys
      volumes:
        - /dev/hugepages-1G:/dev/hugepages-1G
        - /mnt/MLPerf:/mnt/MLPerf:ro
      env:
        HF_HUB_CACHE: /mnt/MLPerf/huggingface/hub
        HF_HUB_OFFLINE: 1
    steps:
      - uses: actions/checkout@v6
        with:
          submodules: recursive
      - name: Use this checkout
        run: |
          git config --global --add safe.directory "$PWD"
          printf '%s\n' "TT_METAL_HOME=$PWD" "PYTHONPATH=$PWD" "LD_LIBRARY_PATH=$PWD/build/lib" >> "$GITHUB_ENV"
      - uses: ./.github/actions/setup-job # downloads, unpacks and installs the build
        with:
          build-artifact-name: ${{ needs.build.outputs.build-artifact-name }}
          wheel-artifact-name: ${{ needs.build.outputs.wheel-artifact-name }}
          path: .
      - uses: ./tenspeed
        env:
          JOB: ${{ matrix.test.job }}
          SKU: ${{ matrix.test.logical_sku || matrix.test.sku }}
          SLACK_WEBHOOK_URL: ${{ github.ref == 'refs/heads/main' && secrets.SLACK_WEBHOOK_URL || '' }}
        with:
          run: >-
            suite run tests/pipeline_reorg/models_device_perf_tests.yaml --sku "$SKU" --name "$JOB"
            --sku-config .github/sku_config.yaml --require-mount /mnt/MLPerf/huggingface
      - id: merge
        if: ${{ !cancelled() && hashFiles('*perf_*.csv') != '' }} # not every test writes a report
        uses: ./tenspeed
        with:
          run: merge ./*perf_*.csv
      - if: ${{ !cancelled() }} # the records' names have colons, which an artifact's may not
        run: tar -cf benchmark_data.tar --ignore-failed-read generated/benchmark_data
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v7
        with:
          name: device-perf-report-csv-${{ matrix.test.sku }}-${{ strategy.job-index }}
          path: |
            ${{ steps.merge.outputs.report }}
            generated/suite
            benchmark_data.tar
          overwrite: true # when the job is run again
      - name: Give root's files back to the runner
        if: ${{ always() }}
        run: chown -R --reference="$RUNNER_TEMP" .
