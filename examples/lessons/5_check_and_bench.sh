#!/bin/sh
# The commands of lesson 5. docs/lessons/5_check_and_bench.md explains them.
set -eu
cd "$(dirname "$0")"

# Succeeds only if the command exits with 1, as `kiln check` does when it finds a fault.
must_fail() {
  status=0
  "$@" || status=$?
  [ "$status" = 1 ]
}

kiln check row_max --load 5_check_and_bench.cpp --trials 30
must_fail kiln check faulty_max --load 5_check_and_bench.cpp --trials 30

kiln check serf --load 5_check_and_bench.cpp --dtype bf16
must_fail kiln check textbook_serf --load 5_check_and_bench.cpp --dtype bf16

kiln bench row_max serf --load 5_check_and_bench.cpp -n 1000000
