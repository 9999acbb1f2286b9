#!/usr/bin/env bash
# usage: make_wheel.sh PIP BUILD_FOLDER OUTPUT_FOLDER
# Packs the vLLM connector with the libbaton_kv of a portable build.
set -euo pipefail

pip=$1
build=$2
output=$3
connector=$(dirname "$0")/../src/connectors/vllm
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
package=$work/source/baton_vllm
library=$package/libbaton_kv.so.1

cmake --install "$build" --component baton_kv --strip --prefix "$work/prefix" >/dev/null
install -D -m 644 -t "$package" "$connector"/baton_vllm/{*.py,py.typed} "$work/prefix/lib/libbaton_kv.so.1"
cp "$connector/pyproject.toml" "$work/source"
# setuptools packs a file of this name by itself.
cp "$(dirname "$build")"/toolchain/licenses/openssl/LICENSE.txt "$work/source/LICENSE.openssl"

# The tag promises that the library needs nothing but glibc, from that version on.
headers=$(objdump -p "$library")
if grep NEEDED <<<"$headers" | grep -vE ' (lib(c|dl|m|pthread|rt)|ld-linux-x86-64)\.so' >&2; then
  echo "libbaton_kv needs these libraries, which a wheel may not count on" >&2
  exit 1
fi
glibc=$(grep -oE 'GLIBC_2\.[0-9]+' <<<"$headers" | cut -d. -f2 | sort -n | tail -1)
printf '[bdist_wheel]\nplat_name = manylinux_2_%s_x86_64\n' "$glibc" >"$work/source/setup.cfg"

rm -f "$output"/baton_vllm-*.whl
"$pip" wheel --quiet --no-index --no-deps --no-build-isolation --ignore-requires-python \
  --wheel-dir "$output" "$work/source"
