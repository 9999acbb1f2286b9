#!/bin/sh
# Makes a venv in which SGLang serves on the CPU: install.sh FOLDER [VERSION]. Needs uv.
# The prefill and decode roles also need Debian's libibverbs1, libnuma1 and libcurl4.
set -eu
python=$1/bin/python

uv venv --allow-existing --python 3.11 "$1"
uv pip install --python "$python" --no-deps "sglang==${2:-1.0.1}"

# Its requirements, less GPU kernels and other unused ones. Some of those are not on PyPI.
unused='sgl-|sglang|tml-|humming|flashinfer|cuda-toolkit|nvidia-cutlass|nvidia-mathdx|nvshmem'
unused="$unused|quack|tilelang|torch_memory_saver|py-spy|modelscope"
"$python" -c 'import importlib.metadata as m; print(*m.requires("sglang"), sep="\n")' |
    grep -Ev "extra ==|^($unused)" |
    uv pip install --python "$python" --requirements - mooncake-transfer-engine-non-cuda==0.3.13.post1
