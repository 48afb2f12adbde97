# shellcheck shell=bash
# Runs the suites that scripts/test lists, and sums them up.

# shellcheck source=scripts/lib/tools.sh
source "$(dirname "${BASH_SOURCE[0]}")/tools.sh"
# shellcheck source=scripts/lib/cluster/choice.sh
source "$ROOT/scripts/lib/cluster/choice.sh"

export EDGEPOOL_BUILD=${EDGEPOOL_BUILD:-release}
SKIPPED=77
summary='' failures=0 builder='' scratch=''

# Ends the calling suite.
skip() {
  echo "$*" >"$scratch/reason"
  exit $SKIPPED
}

need_cluster() {
  local obstacle
  [[ ! -e $scratch/cluster ]] || return 0
  obstacle=$(cluster_is_possible) || skip "$obstacle; pass --kube-context"
  prepare_cluster
  touch "$scratch/cluster"
}

need_worker() { scripts/build; }

# Linking and optimising use one core, so the build goes on beside the suites that do not need it.
build_in_background() {
  say "Building the Worker in the background; its log is $scratch/build.log"
  # Job control gives it a process group, which clean_up can end as a whole.
  set -m
  scripts/build </dev/null >"$scratch/build.log" 2>&1 &
  builder=$!
  set +m
}

# A failure shows when the first suite that needs the Worker builds it again.
finish_background_build() {
  [[ -n $builder ]] || return 0
  step "Waiting for the Worker's build" follow_build
  wait "$builder" || true
  builder=''
}

follow_build() { while kill -0 "$builder" 2>/dev/null; do tail -n 1 "$scratch/build.log" && sleep 1; done; }

run_suite() {
  local began=$SECONDS status verdict=passed note=''
  printf '\n=== %s ===\n' "$1"
  # Not `if` or `||`, under which bash would ignore every failure inside the suite but the last.
  set +e
  (set -e && "suite_$1")
  status=$?
  set -e
  if ((status == SKIPPED)) && [[ -e $scratch/reason ]]; then
    verdict=skipped note=$(<"$scratch/reason")
    rm "$scratch/reason"
    [[ -z ${CI:-} ]] || verdict=FAILED note="CI may not skip it: $note"
  elif ((status != 0)); then
    verdict=FAILED
  fi
  [[ $verdict != FAILED ]] || failures=$((failures + 1))
  summary+=$(printf '\n%-8s %-12s %4d s  %s' $verdict "$1" $((SECONDS - began)) "$note")
}

clean_up() {
  trap '' INT TERM HUP
  [[ -z $builder ]] || kill -- "-$builder" 2>/dev/null || true
  stop_cluster_if_ours
  rm -rf "$scratch"
}

run_suites() {
  local usual="${SOURCE_SUITES[*]} ${WORKER_SUITES[*]}" chosen='' suite
  local all="$usual ${EXTRA_SUITES[*]}"
  while (($#)); do
    case $1 in
      --kube-context) use_context "${2:-}" && shift ;;
      --kube-context=*) use_context "${1#*=}" ;;
      --list) tr ' ' '\n' <<<"$all" && exit ;;
      -h | --help) usage && exit ;;
      *)
        [[ " $all " == *" $1 "* ]] || die "there is no suite $1; choose from: $all"
        chosen+=" $1"
        ;;
    esac
    shift
  done

  cd "$ROOT" || exit
  scratch=$(mktemp -d)
  trap clean_up EXIT
  trap 'exit 130' INT
  trap 'exit 143' TERM HUP
  need_rust
  need_node_modules
  [[ -n $chosen ]] || build_in_background
  for suite in ${chosen:-$usual}; do
    [[ " ${WORKER_SUITES[*]} " != *" $suite "* ]] || finish_background_build
    run_suite "$suite"
  done
  printf '%s\n\nIn all %d s.\n' "$summary" $SECONDS
  ((failures == 0))
}
