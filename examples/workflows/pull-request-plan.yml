# For a model's own repository, with no card: tells which ops and peaks of memory a pull request
# changes, and fails if the model no longer fits. Name your own test below.
# See docs/guides/pull-request.md.
name: Plan gate
on: pull_request
permissions:
  contents: read
  pull-requests: write # for the comment
concurrency:
  group: plan-gate-${{ github.ref }}
  cancel-in-progress: true
jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        board: [n150, p150]
    steps:
      - uses: actions/checkout@v6
        with:
          submodules: true
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install ttnn==0.81.1 pytest # and what your model needs
      - uses: ./tenspeed
        with:
          run: gate plan --arch ${{ matrix.board }} --timeout 900 -- pytest tests/test_model.py
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v7
        with:
          name: plans-${{ matrix.board }}
          path: generated/tenspeed/gates
          overwrite: true # when the job is run again
