"""A bar for each engine, workload and precision, as SVG."""

import statistics
from html import escape

from tools.comparisons.engines.figures import PANDO, Result

_COLOURS = {PANDO: "#009e73", "llama.cpp": "#e69f00", "openvino": "#0072b2"}
_OTHER_COLOUR = "#999999"
_TOP, _LEFT, _PANEL, _BAR, _ROW, _GAP = 56, 210, 290, 230, 15, 14


def _text(x: float, y: float, text: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}"{attributes}>{escape(text)}</text>'


def _bar(result: Result, x: float, y: float, fastest: float) -> str:
    if not result.tokens_per_s:
        return _text(x, y + 10, "stopped" if result.options else "not run", ' fill="#777"')
    rate = statistics.median(result.tokens_per_s)
    low, width, high = (
        _BAR * value / fastest
        for value in (min(result.tokens_per_s), rate, max(result.tokens_per_s))
    )
    colour = _COLOURS.get(result.engine, _OTHER_COLOUR)
    return (
        f'<rect x="{x}" y="{y}" width="{width:.1f}" height="12" fill="{colour}"/>'
        f'<path d="M{x + low:.1f} {y + 6}H{x + high:.1f}" stroke="#222"/>'
        + _text(x + high + 5, y + 10, f"{rate:,.0f}")
    )


def plot(results: list[Result]) -> str:
    precisions = sorted({result.bits for result in results}, reverse=True)
    title = "Tokens a second: the median, and a line from least to most. Longer is faster."
    parts = [_text(12, 22, title, ' font-size="13"')]
    parts += [
        _text(_LEFT + i * _PANEL, _TOP - 10, f"{bits} bits", ' font-weight="bold"')
        for i, bits in enumerate(precisions)
    ]
    y = _TOP
    for workload in dict.fromkeys(result.workload for result in results):
        group = [result for result in results if result.workload == workload]
        fastest = max((rate for result in group for rate in result.tokens_per_s), default=1)
        parts.append(_text(12, y + 10, workload, ' font-weight="bold"'))
        for engine in dict.fromkeys(result.engine for result in group if result.options):
            parts.append(_text(_LEFT - 8, y + 10, engine, ' text-anchor="end"'))
            parts += [
                _bar(result, _LEFT + precisions.index(result.bits) * _PANEL, y, fastest)
                for result in group
                if result.engine == engine
            ]
            y += _ROW
        y += _GAP
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{_LEFT + len(precisions) * _PANEL}" '
            f'height="{y}" font-family="sans-serif" font-size="11" role="img">',
            f"<title>{title}</title>",
            '<rect width="100%" height="100%" fill="#fff"/>',
            *parts,
            "</svg>\n",
        ]
    )
