# Runs a repository's tests on your cluster. Copy it to .github/workflows/.
#
# The repository needs the variable EDGEPOOL_URL, edgepool's tarball at vendor/edgepool.tgz, and no secret. The pool's
# image needs git and pytest. The workspace must trust the repository:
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
      - name: Fetch the commit into a pod
        env:
          SOURCE: https://x-access-token:${{ github.token }}@github.com/${{ github.repository }}
        run: |
          # shellcheck disable=SC2016 # The pod's shell expands these.
          edgepool run --run "$RUN" --keep --label "commit=$GITHUB_SHA" --secret SOURCE --env GITHUB_SHA -- \
            sh -c 'git init -q . && git fetch -q --depth=1 "$SOURCE" "$GITHUB_SHA" && git checkout -q FETCH_HEAD'
      - run: edgepool run --run "$RUN" --timeout 1800 -- pytest -q
      - name: Release the run, also after a failure or a cancellation
        if: always()
        run: edgepool release "$RUN"
