"""Tokens by kind, as a client is told of them and as a router counts them."""

from typing import Any

from harness.fleet import Router

KINDS = ["prompt", "cached", "output", "reasoning"]


def told_usage(usage: dict[str, Any]) -> dict[str, int]:
    """From a reply's `usage` in any protocol. Messages does not tell of reasoning."""
    if "cache_read_input_tokens" in usage:
        cached = usage["cache_read_input_tokens"]
        counts = [usage["input_tokens"] + cached, cached, usage["output_tokens"], 0]
    else:
        first, second = ("input", "output") if "input_tokens" in usage else ("prompt", "completion")
        counts = [
            usage[f"{first}_tokens"],
            usage[f"{first}_tokens_details"]["cached_tokens"],
            usage[f"{second}_tokens"],
            usage[f"{second}_tokens_details"]["reasoning_tokens"],
        ]
    return dict(zip(KINDS, counts, strict=True))


def counted_usage(router: Router, tenant: str = "") -> dict[str, int]:
    labels = 'kind="{}",model="m",tenant="{}"'
    return {
        kind: round(router.metric("baton_usage_tokens_total", labels.format(kind, tenant)))
        for kind in KINDS
    }
