# shellcheck shell=bash
# Runs the suites that scripts/test lists, and prints a summary.

# shellcheck source=scripts/lib/tools.sh
source "$(dirname "${BASH_SOURCE[0]}")/tools.sh"
# shellcheck source=scripts/lib/cluster/choice.sh
source "$ROOT/scripts/lib/cluster/choice.sh"
# shellcheck source=scripts/lib/python-image.sh
source "$ROOT/scripts/lib/python-image.sh"

export EDGEPOOL_BUILD=${EDGEPOOL_BUILD:-release}
SKIPPED=77
SUITE_LOGS=target/test-logs
# The suite that this shell is running, the process groups of the running lanes, and a folder for the suites' results.
suite='' lanes='' scratch=''

# skip REASON: ends the calling suite.
skip() {
  echo "$*" >"$scratch/$suite.reason"
  exit $SKIPPED
}

need_cluster() {
  local reason
  [[ ! -e $scratch/cluster-is-up ]] || return 0
  reason=$(cluster_is_possible) || skip "$reason; pass --kube-context"
  prepare_cluster
  need_python_archive
  load_image "$PYTHON_ARCHIVE"
  touch "$scratch/cluster-is-up"
}

need_worker() { scripts/build; }

# Runs the function suite_NAME, and stores its line of the summary.
run_suite() {
  local suite=$1 began=$SECONDS status result=passed note=''
  printf '\n=== %s ===\n' "$suite"
  # Not `if` or `||`, under which bash would ignore every failure inside the suite but the last.
  set +e
  (set -e && "suite_$suite")
  status=$?
  set -e
  if ((status == SKIPPED)) && [[ -e $scratch/$suite.reason ]]; then
    result=skipped note=$(<"$scratch/$suite.reason")
    [[ -z ${CI:-} ]] || result=FAILED note="CI may not skip it: $note"
  elif ((status != 0)); then
    result=FAILED
  fi
  printf '%-8s %-12s %4d s  %s\n' $result "$suite" $((SECONDS - began)) "$note" | tee "$scratch/$suite.result"
}

# Runs suites in turn. Each one's output is printed when it ends, so that two lanes do not mix their lines.
run_lane() {
  local name
  for name in "$@"; do
    say "Started $name at $SECONDS s; its log is $SUITE_LOGS/$name.log"
    run_suite "$name" >"$SUITE_LOGS/$name.log" 2>&1
    cat "$SUITE_LOGS/$name.log"
  done
}

# run_lanes "NAME..."...: runs the lanes at the same time, and waits for all of them.
run_lanes() {
  local lane
  # Job control gives each lane a process group, which clean_up can end as a whole.
  set -m
  for lane in "$@"; do
    # shellcheck disable=SC2086 # A lane is a list of names.
    run_lane $lane </dev/null &
    lanes+=" $!"
  done
  set +m
  wait
  lanes=''
}

# Prints each suite's result, and fails if one failed. A suite without a result was killed.
summarise() {
  local name line passed=0 failed=0 skipped=0
  printf '\n=== Summary ===\n'
  for name in "$@"; do
    line=$(cat "$scratch/$name.result" 2>/dev/null) || line="FAILED   $name did not finish"
    echo "$line"
    case $line in
      passed*) passed=$((passed + 1)) ;;
      skipped*) skipped=$((skipped + 1)) ;;
      *) failed=$((failed + 1)) ;;
    esac
  done
  printf '\nIn all %d s.\nSuites: %d passed, %d failed, %d skipped\n' $SECONDS $passed $failed $skipped
  ((failed == 0))
}

repeat_failures() {
  local name
  for name in "$@"; do
    grep -qs ^FAILED "$scratch/$name.result" || continue
    printf '\n=== %s FAILED: the end of %s ===\n' "$name" "$SUITE_LOGS/$name.log"
    tail -n 40 "$SUITE_LOGS/$name.log"
  done
}

run_usual_suites() {
  local names=("${PREPARATIONS[@]}" "${LINT_SUITES[@]}" "${SOURCE_SUITES[@]}" "${WORKER_SUITES[@]}")
  rm -rf $SUITE_LOGS
  mkdir -p $SUITE_LOGS
  run_lanes "${PREPARATIONS[@]}" "${LINT_SUITES[*]}"
  run_lanes "${SOURCE_SUITES[*]}" "${WORKER_SUITES[*]}"
  repeat_failures "${names[@]}"
  summarise "${names[@]}"
}

run_named_suites() {
  local name
  for name in "$@"; do run_suite "$name"; done
  summarise "$@"
}

clean_up() {
  local lane
  trap '' INT TERM HUP
  for lane in $lanes; do kill -- "-$lane" 2>/dev/null || true; done
  wait
  stop_cluster_if_ours
  rm -rf "$scratch"
}

run_suites() {
  local all="${LINT_SUITES[*]} ${SOURCE_SUITES[*]} ${WORKER_SUITES[*]} ${EXTRA_SUITES[*]}" named=()
  while (($#)); do
    case $1 in
      --kube-context) use_context "${2:-}" && shift ;;
      --kube-context=*) use_context "${1#*=}" ;;
      --list) tr ' ' '\n' <<<"$all" && exit ;;
      -h | --help) usage && exit ;;
      size) named+=(startup) ;;
      console_size) named+=(browser) ;;
      *)
        [[ " $all " == *" $1 "* ]] || die "there is no suite $1; choose from: $all"
        named+=("$1")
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
  if ((${#named[@]})); then run_named_suites "${named[@]}"; else run_usual_suites; fi
}
