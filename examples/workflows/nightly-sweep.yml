# The nightly sweep: two boards, two shapes, five shards. It has not run on GitHub; see docs/ci.md.
name: Nightly sweep
on:
  schedule:
    - cron: 30 19 * * *
  workflow_dispatch:
jobs:
  build:
    uses: ./.github/workflows/build-artifact.yaml
    with:
      tracy: true
  sweep:
    needs: build
    runs-on: ${{ matrix.board }}
    strategy:
      fail-fast: false
      matrix:
        board: [n150, p100a]
        shape: [1x1x32x32, 1x1x1024x1024]
        shard: [1, 2, 3, 4, 5]
    steps:
      - uses: actions/checkout@v4
        with:
          submodules: true
      - uses: actions/download-artifact@v4
        with:
          pattern: TTMetal_build_*_profiler
          merge-multiple: true
      - run: tar -xf ttm_*.tar && echo "$PWD/python_env/bin" >> "$GITHUB_PATH"
      - uses: ./tenspeed
        with:
          run: sweep --builtin --arch ${{ matrix.board }} --shape ${{ matrix.shape }} --shard ${{ matrix.shard }}/5 -o shard
      - if: ${{ always() }} # a partial result too
        uses: actions/upload-artifact@v4
        with:
          name: shard-${{ matrix.board }}-${{ matrix.shape }}-${{ matrix.shard }}
          path: shard
  merge:
    needs: sweep
    if: ${{ !cancelled() }} # a lost shard is named, and costs only its own tests
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        board: [n150, p100a]
        shape: [1x1x32x32, 1x1x1024x1024]
    steps:
      - uses: actions/checkout@v4
        with:
          submodules: true
      - uses: actions/download-artifact@v4
        with:
          pattern: shard-${{ matrix.board }}-${{ matrix.shape }}-*
          path: shards
      - uses: ./tenspeed
        with:
          run: merge shards -o results
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: results-${{ matrix.board }}-${{ matrix.shape }}
          path: results
      - if: ${{ !cancelled() }} # the four may race
        uses: ./tenspeed
        with:
          run: history publish results/*_final.json --repo ${{ vars.DASHBOARD_REPOSITORY }} --site
        env:
          TENSPEED_GIT_TOKEN: ${{ secrets.DASHBOARD_TOKEN }}
  alert:
    needs: merge
    if: ${{ !cancelled() }} # a night that never came is told too
    runs-on: ubuntu-latest
    env:
      TENSPEED_DB: ${{ secrets.TENSPEED_DB }} # it must outlast the job: it knows what was sent
    steps:
      - uses: actions/checkout@v4
        with:
          submodules: true
      - uses: actions/download-artifact@v4
        with:
          pattern: results-*
          path: results
      - uses: ./tenspeed
        with:
          run: history import results
      - if: ${{ !cancelled() }}
        uses: ./tenspeed
        with:
          run: history alert
        env:
          SLACK_WEBHOOK_URL: ${{ secrets.SLACK_WEBHOOK_URL }}
