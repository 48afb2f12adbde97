#!/bin/sh
# A CI step: tests the folder $1 in a new pod, saves report.tap here, and exits with the tests' code.
# With `exec`, the signal from a cancelled build reaches edgepool, which then deletes the pod.
exec edgepool run --upload "${1:?name the folder to test}" --download report.tap \
  --timeout 600 --label step=test -- sh test.sh
