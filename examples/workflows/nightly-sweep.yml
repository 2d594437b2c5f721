# For tt-metal: the nightly sweep, on two boards and two shapes, in five shards.
# See docs/guides/nightly.md.
name: Nightly sweep
on:
  schedule:
    - cron: 30 19 * * *
  workflow_dispatch:
permissions:
  contents: read
  packages: read
concurrency: nightly-sweep-${{ github.ref }}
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
  sweep:
    needs: build
    runs-on: ${{ matrix.runs_on }}
    timeout-minutes: 180
    strategy:
      fail-fast: false
      matrix:
        board: [n150, p100a]
        shape: [1x1x32x32, 1x1x1024x1024]
        shard: [1, 2, 3, 4, 5]
        include:
          - {board: n150, runs_on: [N150, in-service, cloud-virtual-machine]} # the SKU wh_n150
          - {board: p100a, runs_on: [P100, in-service, pipeline-perf]} # bh_p100_perf
    container:
      image: ${{ needs.build.outputs.dev-docker-image }}
      options: --device /dev/tenstorrent --privileged -v /sys:/sys
      volumes:
        - /dev/hugepages-1G:/dev/hugepages-1G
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
        with:
          run: sweep --builtin --arch ${{ matrix.board }} --shape ${{ matrix.shape }} --shard ${{ matrix.shard }}/5 -o shard
      - if: ${{ always() }} # a partial result too
        uses: actions/upload-artifact@v7
        with:
          name: shard-${{ matrix.board }}-${{ matrix.shape }}-${{ matrix.shard }}
          path: shard
          overwrite: true # when the job is run again
      - name: Give root's files back to the runner
        if: ${{ always() }}
        run: chown -R --reference="$RUNNER_TEMP" .
  merge:
    needs: sweep
    if: ${{ !cancelled() }} # a lost shard is named, and costs only its own tests
    runs-on: ubuntu-latest
    timeout-minutes: 15
    strategy:
      fail-fast: false
      matrix:
        board: [n150, p100a]
        shape: [1x1x32x32, 1x1x1024x1024]
    steps:
      - uses: actions/checkout@v6
        with:
          submodules: true
      - uses: actions/download-artifact@v7
        with:
          pattern: shard-${{ matrix.board }}-${{ matrix.shape }}-*
          path: shards
      - uses: ./tenspeed
        with:
          run: merge shards -o results/${{ matrix.board }}-${{ matrix.shape }}
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v7
        with:
          name: results-${{ matrix.board }}-${{ matrix.shape }}
          path: results
          overwrite: true
  history:
    needs: merge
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
      - uses: actions/download-artifact@v7
        with:
          pattern: results-*
          path: results
          merge-multiple: true
      - uses: ./tenspeed
        with:
          run: history import results
      - if: ${{ !cancelled() }}
        uses: ./tenspeed
        with:
          run: history alert
        env:
          SLACK_WEBHOOK_URL: ${{ secrets.SLACK_WEBHOOK_URL }}
      - if: ${{ !cancelled() }}
        uses: ./tenspeed
        with: # with --db, the dashboard shows the store's marks
          run: history publish results/*/*_final.json --repo "$DASHBOARD" --site --db "$TENSPEED_DB"
        env:
          DASHBOARD: ${{ vars.DASHBOARD_REPOSITORY }}
