# Runs a repository's tests on your cluster. Copy it to .github/workflows/.
#
# The repository needs the variable EDGEPOOL_URL, edgepool's tarball at vendor/edgepool.tgz, and no secret. The pool's
# image needs pytest. The workspace must trust the repository:
#
#   edgepool trust create ci --issuer github --scope dispatch --claim "repository_id=$(gh api repos/OWNER/REPO --jq .id)"
name: Tests on the cluster

on: [push]

permissions:
  contents: read
  id-token: write # edgepool signs in with GitHub's JWT.

jobs:
  test:
    runs-on: ubuntu-latest
    env:
      EDGEPOOL_URL: ${{ vars.EDGEPOOL_URL }}
      EDGEPOOL_WORKSPACE: ci
      RUN: ${{ github.repository }}/${{ github.run_id }}/${{ github.run_attempt }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 24
      - run: npm install --global ./vendor/edgepool.tgz
      - name: Test in a pod
        run: |
          edgepool run --run "$RUN" --label "commit=$GITHUB_SHA" --timeout 1800 \
            --upload . --download report.xml -- pytest -q --junitxml report.xml
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: report
          path: report.xml
      - name: Release the run, in case the cancellation killed edgepool
        if: cancelled()
        run: edgepool release "$RUN"
