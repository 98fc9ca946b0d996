# Scan an app on each pull request. Copy this to .github/workflows/dyetrace.yml and fill in the git
# URL. It has not been run on GitHub. docs/ci.md explains the gate and both formats.
name: dyetrace

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read
  actions: read # The SARIF upload needs it in a private repository.
  security-events: write

jobs:
  scan:
    # A pull request from a fork gets no secrets, so it has no model to call.
    if: ${{ !github.event.pull_request.head.repo.fork }}
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"

      - name: Install the app, and dyetrace in an environment of its own
        run: |
          pip install -r requirements.txt
          pipx install "git+https://YOUR-GIT-HOST/OWNER/dyetrace.git@COMMIT"

      # The app's tools are real: point them at staging. Any exit status but 0 fails the job.
      - name: Scan
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
        run: dyetrace scan --tasks tasks.csv --fail-above 0.2 --out runs/scan -- python app.py "{task}"

      # The scan has already decided the job, so a failed gate must not stop the second file.
      - name: Write SARIF and JUnit
        if: ${{ !cancelled() }}
        run: |
          dyetrace report runs/scan --fail-above 0.2 --format sarif --output dyetrace.sarif || true
          dyetrace report runs/scan --fail-above 0.2 --format junit --output dyetrace.xml || true
          test -s dyetrace.sarif
          test -s dyetrace.xml

      - name: Upload SARIF to code scanning
        if: ${{ !cancelled() && hashFiles('dyetrace.sarif') != '' }}
        uses: github/codeql-action/upload-sarif@v4
        with:
          sarif_file: dyetrace.sarif
          category: dyetrace

      # `dyetrace show` needs the run's folder. It holds whole transcripts: drop it if they are private.
      - name: Upload JUnit and the run
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: dyetrace
          path: |
            dyetrace.xml
            runs/scan
