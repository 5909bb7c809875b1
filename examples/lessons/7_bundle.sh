#!/bin/sh
# The commands of lesson 7. docs/lessons/7_bundle.md explains them.
set -eu

# Work in a temporary folder, and leave the user's cache alone.
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp "$(dirname "$0")/7_bundle.cpp" "$work"
cd "$work"
export KILN_CACHE=1

g++ -std=c++20 7_bundle.cpp $(pkg-config --cflags --libs kiln) -o server
export KILN_CACHE_DIR="$PWD/build-cache"
KILN_RECORD=variants.jsonl ./server 1000

kiln cache warm --from variants.jsonl --load 7_bundle.cpp

kiln cache export kernels.tar --load 7_bundle.cpp

export KILN_CACHE_DIR="$PWD/empty-cache"
./server 54321 kernels.tar

KILN_CACHE_SOURCES=kernels.tar KILN_CACHE_FROZEN=1 ./server 7

# Without the bundle, a frozen run must fail with a CacheMiss.
status=0
KILN_CACHE_FROZEN=1 ./server 7 || status=$?
[ "$status" = 2 ]
