# Checks the node groups in a pull request's source. Copy this to .github/workflows, and set the variable
# EKSJOIN_REPOSITORY to your copy of eksjoin-doctor, as owner/name. See docs/preflight.md.
name: Check node groups

on: pull_request

permissions:
  contents: read
  security-events: write

jobs:
  preflight:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/checkout@v5
        with:
          repository: ${{ vars.EKSJOIN_REPOSITORY }}
          path: .eksjoin-doctor # analyze skips hidden folders
      - uses: actions/setup-go@v6
        with:
          go-version-file: .eksjoin-doctor/go.mod
          cache-dependency-path: .eksjoin-doctor/go.sum
      - run: go -C .eksjoin-doctor install ./cmd/eksjoin-doctor
      - run: eksjoin-doctor analyze . -o sarif > eksjoin.sarif || [ $? -eq 3 ]
      - if: ${{ !cancelled() }}
        uses: github/codeql-action/upload-sarif@v4
        with:
          sarif_file: eksjoin.sarif
