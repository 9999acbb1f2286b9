#!/usr/bin/env bash
# usage: build.sh PIP WORK_FOLDER PREFIX [CMAKE_ARGUMENT...]
# Fetches llama.cpp's source and builds it into PREFIX, which appears whole or not at all.
set -euo pipefail

here=$(dirname "$0")
pip=$1
work=$2
prefix=$3

rm -rf "$work"
mkdir -p "$work/source" "$(dirname "$prefix")"
draft=$(mktemp -d "$prefix.part.XXXXXX")
trap 'rm -rf "$draft"' EXIT
chmod 755 "$draft"

# pip reads an archive's metadata with its build backend, which must be the pinned one.
"$pip" download --quiet --dest "$work" --require-hashes --no-deps --no-binary :all: \
  --no-build-isolation --requirement "$here/source.txt"
tar -xf "$work"/*.tar.gz -C "$work/source" --no-same-owner --strip-components=3 --exclude=.git \
  --wildcards '*/vendor/llama.cpp/*'

cmake -S "$here" -B "$work/build" -G Ninja --log-level=ERROR -D CMAKE_BUILD_TYPE=Release \
  -D LLAMA_SOURCE="$work/source" "${@:4}" >/dev/null
cmake --build "$work/build" --parallel "$(nproc)" >&2

cp -r "$work"/source/{include,ggml/include,LICENSE} "$draft"
cp -a "$work/build/bin" "$draft/lib"
# Another checkout may have been quicker.
mv -T "$draft" "$prefix" 2>/dev/null || [[ -d $prefix ]]
rm -rf "$work"
