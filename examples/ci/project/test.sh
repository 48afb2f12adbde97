#!/bin/sh
# Tests slug.sh, and writes report.tap. It needs only a shell, so it runs in any image.

expect() {
  actual=$(sh slug.sh "$1")
  if [ "$actual" = "$2" ]; then echo "ok - $1"; else echo "not ok - $1 gave $actual, not $2"; fi
}

{
  echo 1..3
  expect 'Hello' hello
  expect 'Two words' two-words
  expect '(Draft) v1.2!' draft-v1-2
} | tee report.tap

! grep -q '^not ok' report.tap
