#!/usr/bin/env bash
# npm's `prepare` script. To install from git, npm clones the repository into its cache, runs this, and packs whatever
# the clone then holds. So this replaces that clone's files with the built package.
set -euo pipefail
cd "$(dirname "$0")/../.."

# npm also runs it after an `npm install` in a checkout, which must stay as it is.
[[ $(pwd -P) == "$(cd "${npm_config_cache:?}" && pwd -P)"/_cacache/tmp/git-clone* ]] || exit 0
# The build runs `npm install`, which starts this script again.
[[ -z ${EDGEPOOL_PREPARING:-} ]] || exit 0

tarball=$(EDGEPOOL_PREPARING=true scripts/package)
find . -mindepth 1 -maxdepth 1 ! -name dist -exec rm -rf {} +
tar -xzf "$tarball" --strip-components=1
rm -rf dist
