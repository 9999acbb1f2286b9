# shellcheck shell=bash
# Installs what a job of `dev` needs. docs/install.md says what comes from where.
#
# There are two toolchains. `system` is the distribution's compiler and libraries, and `pinned` is
# conda.lock, in build/toolchain. The caller sets $root.

: "${root:?}"
cache=${BATON_CACHE_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/baton}
venv=$root/build/venv
fetch_venv=$root/build/fetch
pinned=$root/build/toolchain

# The system toolchain, in Debian 12's names.
build_packages=(
  ca-certificates ccache clang-19 cmake mold ninja-build pkg-config
  cppzmq-dev libboost1.81-dev libcli11-dev libcurl4-openssl-dev libfabric-dev libfmt-dev
  libhiredis-dev libpcre2-dev libsimdjson-dev libspdlog-dev libsqlite3-dev libssl-dev
  libutf8proc-dev libxxhash-dev libyaml-cpp-dev libzstd-dev nlohmann-json3-dev prometheus-cpp-dev
  zlib1g-dev
)
test_packages=(libclang-rt-19-dev libgtest-dev python3-venv)
lint_packages=(clang-format-19 clang-tidy-19 shellcheck)

# All of the pinned toolchain that goes on the PATH. It has much else, which would hide the host's.
pinned_programs=(
  ccache clang-format-19 clang-tidy-19 cmake cpack ctest llvm-symbolizer mold ninja objdump python3
  llvm-profdata run-clang-tidy shellcheck strip
)

say() { echo "==> $*" >&2; }

die() {
  say "$@"
  exit 1
}

# Such as debian-12 or ubuntu-22.04.
system_name() (
  # shellcheck source=/dev/null
  [[ ! -r /etc/os-release ]] || source /etc/os-release
  echo "${ID:-}-${VERSION_ID:-}"
)

can_pin() { [[ $(uname -sm) == "Linux x86_64" ]]; }

toolchain=system
if can_pin && [[ $(system_name) != debian-12 ]]; then toolchain=pinned; fi
toolchain=${BATON_TOOLCHAIN:-$toolchain}
[[ $toolchain =~ ^(system|pinned)$ ]] || die "BATON_TOOLCHAIN is '$toolchain', and must be system or pinned."

install_packages() {
  if ! command -v apt-get >/dev/null; then
    say "There is no apt-get, so nothing is installed. You need the equivalents of: $*"
    return
  fi
  local package missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0

  if ((EUID != 0)); then
    command -v sudo >/dev/null ||
      die "Packages are missing, and there is no sudo. As root, run: apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  say "Installing with apt-get: ${missing[*]}"
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq -y --no-install-recommends -o Dpkg::Use-Pty=0 "${missing[@]}" >/dev/null
}

# For what the pinned toolchain has too.
install_system_packages() { [[ $toolchain == pinned ]] || install_packages "$@"; }

# install_venv FOLDER REQUIREMENTS [PIP_FLAG...]
install_venv() {
  cmp -s "$2" "$1/requirements.txt" && [[ -e $1/bin/python ]] && return
  say "Installing Python packages into ${1#"$root/"}: $(sed '/^#/d; s/==.*//' "$2" | xargs)"
  "${python:-python3}" -m venv --clear "$1"
  "$1/bin/pip" install --quiet "${@:3}" --requirement "$2"
  cp "$2" "$1/requirements.txt"
}

install_python_tools() { install_venv "$venv" "$root/tests/requirements.txt"; }

# The host's own, and never the toolchain's, which these tools replace.
host_python=$(command -v python3 || echo /usr/bin/python3)

install_fetch_tools() {
  local python
  install_packages ca-certificates python3-venv
  for python in "$host_python" python3.12 python3.11 ""; do
    "$python" -c 'import sys; sys.exit(sys.version_info < (3, 10))' 2>/dev/null && break
  done
  [[ $python ]] || die "Fetching the toolchain and llama.cpp takes Python 3.10 or later."
  install_venv "$fetch_venv" "$root/toolchain/requirements.txt" --require-hashes --only-binary :all:
}

# Changes whenever the toolchain does. A pinned one cannot be moved, so its place counts too.
toolchain_id() {
  if [[ $toolchain == system ]]; then
    echo system
  else
    cat "$root"/toolchain/conda.{lock,py} <(echo "$pinned" "${pinned_programs[@]}") | sha256sum
  fi
}

install_pinned_toolchain() {
  can_pin || die "The pinned toolchain is only for Linux on x86-64, and this is $(uname -sm)."
  if ! cmp -s <(toolchain_id) "$pinned/id"; then
    install_fetch_tools
    say "Installing the pinned toolchain from conda-forge into build/toolchain"
    "$fetch_venv/bin/python" "$root/toolchain/conda.py" install "$pinned" "$cache/conda"
    mkdir "$pinned/path"
    ln -s "${pinned_programs[@]/#/../bin/}" "$pinned/path"
    mv "$pinned"/path/run-clang-tidy{,-19}
    toolchain_id >"$pinned/id"
  fi
  [[ $PATH == "$pinned/path":* ]] || PATH=$pinned/path:$PATH
}

install_build_tools() {
  if [[ $toolchain == pinned ]]; then
    install_pinned_toolchain
  elif [[ $(system_name) == debian-12 ]]; then
    install_packages "${build_packages[@]}"
  else
    install_packages "${build_packages[@]/libboost1.81/libboost}"
  fi
}

install_test_tools() {
  install_build_tools
  install_system_packages "${test_packages[@]}"
  install_packages curl openssl
}

install_lint_tools() {
  install_test_tools
  install_system_packages "${lint_packages[@]}"
  install_python_tools
}

# Only unpacked, since installing its package would start a Prometheus server.
install_promtool() {
  [[ -e $venv/bin/promtool ]] || command -v promtool >/dev/null || ! command -v apt-get >/dev/null && return
  say "Unpacking promtool from the prometheus package"
  (cd "$venv" && apt-get download -qq prometheus 2>/dev/null &&
    dpkg-deb --fsys-tarfile prometheus_*.deb | tar -x --strip-components=2 ./usr/bin/promtool &&
    rm prometheus_*.deb) || say "It cannot be had, so its tests will be skipped."
}

# Ubuntu has it only as a snap.
install_chromium() { [[ $(system_name) != debian-* ]] || install_packages chromium; }

# Named after its recipe, so that checkouts can share it.
llama_root() {
  echo "$cache/llama.cpp-$(cat "$root"/toolchain/llama/* | sha256sum | cut -c1-8)-$toolchain"
}

has_system_llama() {
  [[ $toolchain == system && (-e /usr/include/llama.h || -e /usr/local/include/llama.h) ]]
}

# Builds llama.cpp, and returns whether that worked.
install_llama() {
  local compiler=()
  [[ ! -d $(llama_root) ]] || return 0
  if [[ $toolchain == pinned ]]; then
    compiler=(--toolchain "$root/cmake/PinnedToolchain.cmake")
  elif command -v clang++-19 >/dev/null; then
    compiler=(-D CMAKE_C_COMPILER=clang-19 -D CMAKE_CXX_COMPILER=clang++-19)
  fi
  say "Building llama.cpp into $(llama_root)"
  "$root/toolchain/llama/build.sh" "$fetch_venv/bin/pip" "$root/build/llama" "$(llama_root)" "${compiler[@]}"
}
