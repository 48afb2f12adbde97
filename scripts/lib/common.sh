# shellcheck shell=bash
# Paths and messages for every script. Runs on the bash 3.2 of macOS too.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
CACHE=${EDGEPOOL_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/edgepool}
export ROOT CACHE

say() { echo "==> $*" >&2; }
die() {
  echo "error: $*" >&2
  exit 1
}
has() { command -v "$1" >/dev/null; }

# Prints the comment at the top of the running script.
usage() { sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$0"; }

# at_least VERSION MINIMUM
at_least() { [[ $(printf '%s\n' "$2" "$1" | sort -V | head -n 1) == "$2" ]]; }

# step WHAT COMMAND...: runs a long command with a line of progress now and then, and its output only if it fails.
step() {
  local what=$1 log began=$SECONDS ticker status=0
  shift
  log=$(mktemp)
  say "$what"
  show_progress "$log" &
  ticker=$!
  "$@" >"$log" 2>&1 || status=$?
  kill "$ticker"
  wait "$ticker" 2>/dev/null || true
  ((status == 0)) || tail -n 60 "$log" >&2
  rm -f "$log"
  ((status == 0)) || die "$what failed after $((SECONDS - began)) s"
}

show_progress() {
  local waited=0
  while sleep 1 >/dev/null 2>&1 && kill -0 $$ 2>/dev/null; do
    ((++waited % 15)) || echo "    $waited s: $(tail -n 1 "$1" | sed 's/^ *//' | cut -c 1-100)" >&2
  done
}
