name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 3 * * 0"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  check:
    if: github.event_name != 'schedule'
    runs-on: ubuntu-24.04
    timeout-minutes: 75
    steps:
      - uses: actions/checkout@v4
      - name: Lint and test
        run: .ci/run

  # The recipe for a gate between two builds of QEMU. Put the path of your own build in place of
  # `trixie`, which is the lab's own QEMU again, so that this job fails only if the gate is wrong.
  # secmig runs as root, so it can open /dev/kvm where the runner has it. `auto` takes KVM if a
  # guest really boots under it, and says so in the records.
  gate:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - run: make setup
      - name: Compare the builds (exit status 1 is a regression, and 125 is undecided)
        run: >-
          sudo .venv/bin/secmig run smoke --set tunnel=tls:aes256-gcm --set qemu=default,trixie
          --by qemu --baseline default --fail-over 10% --budget 10min --out results/gate
      - name: Summarize
        if: ${{ !cancelled() && hashFiles('results/gate/report.md') != '' }}
        run: cat results/gate/report.md >>"$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: gate
          path: results/gate

  slow:
    if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    strategy:
      fail-fast: false
      matrix:
        target: [test-site, test-simulation]
    steps:
      - uses: actions/checkout@v4
      - run: make ${{ matrix.target }}
