"""Bars with their ranges, as SVG."""

import statistics
from dataclasses import dataclass

WIDTH, LABEL, BAR, ROW = 440, 160, 210, 22  # of a panel, in pixels
HEIGHT = 7 * ROW


@dataclass
class Panel:
    title: str
    prefix: str  # of the unit, such as "k"
    bars: dict[str, list[float]]


def draw_panel(panel: Panel) -> str:
    scale = BAR / max(max(values) for values in panel.bars.values())
    parts = [f'<text x="10" y="{ROW}" font-weight="bold">{panel.title}</text>']
    for row, (name, values) in enumerate(panel.bars.items(), 2):
        y, median = row * ROW - 4, statistics.median(values)
        low, high = (LABEL + scale * value for value in [min(values), max(values)])
        colour = "#2563c9" if name.startswith("baton") else "#b4bac4"
        figure = f"{median:,.{int(median < 100)}f} {panel.prefix}"
        parts += [
            f'<text x="{LABEL - 8}" y="{y + 4}" text-anchor="end">{name}</text>',
            f'<path d="M{LABEL} {y}h{scale * median:.0f}" stroke="{colour}" stroke-width="16"/>',
            f'<path d="M{low:.0f} {y}H{high:.0f}" stroke="black"/>',
            f'<text x="{high + 6:.0f}" y="{y + 4}">{figure}</text>',
        ]
    return "\n".join(parts)


def draw(panels: list[Panel]) -> str:
    size = f'width="{2 * WIDTH}" height="{(len(panels) + 1) // 2 * HEIGHT}"'
    groups = "".join(
        f'<g transform="translate({i % 2 * WIDTH} {i // 2 * HEIGHT})">\n{draw_panel(panel)}\n</g>\n'
        for i, panel in enumerate(panels)
    )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">\n'
        f'<rect {size} fill="white"/>\n{groups}</svg>\n'
    )
