"""The vLLM connector's modules that need neither vLLM nor torch."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[3] / "src" / "connectors" / "vllm"))
