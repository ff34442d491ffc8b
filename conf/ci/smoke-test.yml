# A GitHub Actions workflow for the repository that holds your agent.toml: do the vendors' sample files still load?
# It expects database = "${DATABASE_URL}" in the config, the samples in the jobs' folders, and agent's wheel in vendor/.
name: Smoke test
on: [push, pull_request]
permissions:
  contents: read
jobs:
  load-samples:
    runs-on: ubuntu-latest
    timeout-minutes: 10
    env:
      DATABASE_URL: sqlite:///smoke.db
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install vendor/agent-*.whl
      - run: agent check
      - name: Load the samples. A failed or held file, or a job with no file, fails the step
        run: agent once --wait 1m
      - if: always()
        run: agent history
