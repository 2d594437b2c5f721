# For tt-metal: records each model's ops every night, and tells what got slower.
# See docs/guides/nightly.md.
name: Nightly models
on:
  schedule:
    - cron: 30 21 * * *
  workflow_dispatch:
permissions:
  contents: read
  packages: read
concurrency: nightly-models-${{ github.ref }}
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
  measure:
    needs: build
    name: ${{ matrix.workload }} on ${{ matrix.board }}
    runs-on: ${{ matrix.runs_on }}
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        include: # a row for each model and board
          - workload: resnet50
            test: models/demos/vision/classification/resnet50/wormhole/tests/test_resnet50_performant.py::test_run_resnet50_inference
            board: n150
            runs_on: [N150, in-service, cloud-virtual-machine] # the SKU wh_n150
          - workload: resnet50
            test: models/demos/vision/classification/resnet50/blackhole/tests/test_resnet50_performant.py::test_run_resnet50_inference
            board: p150
            runs_on: [P150, in-service, arch-blackhole, pipeline-functional] # bh_p150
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
          WORKLOAD: ${{ matrix.workload }}
          TEST: ${{ matrix.test }}
          TENSPEED_DB: ${{ vars.TENSPEED_DB }}
          TENSPEED_GIT_TOKEN: ${{ secrets.TENSPEED_GIT_TOKEN }}
        with:
          run: >-
            profile --repeat 3 --timeout 1200 -o runs
            --db "$TENSPEED_DB" --workload "$WORKLOAD" --testbed ${{ matrix.board }} -- pytest "$TEST"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v7
        with:
          name: traces-${{ matrix.workload }}-${{ matrix.board }}
          path: runs
          overwrite: true # when the job is run again
      - name: Give root's files back to the runner
        if: ${{ always() }}
        run: chown -R --reference="$RUNNER_TEMP" .
  history:
    needs: measure
    if: ${{ !cancelled() }} # a night that never came is told too
    runs-on: ubuntu-latest
    timeout-minutes: 30
    concurrency: tenspeed-history # two at once might both send an alert
    env:
      TENSPEED_DB: ${{ vars.TENSPEED_DB }}
      TENSPEED_GIT_TOKEN: ${{ secrets.TENSPEED_GIT_TOKEN }}
    steps:
      - uses: actions/checkout@v6
        with:
          submodules: true
      - uses: ./tenspeed
        with:
          run: history alert
        env:
          SLACK_WEBHOOK_URL: ${{ secrets.SLACK_WEBHOOK_URL }}
