"""The speed-up of each row as an SVG: a line for each model, and a mark for each of its rows."""

import math
from html import escape

from tools.benchmark import report
from tools.benchmark.results import Latency
from tools.peers.workloads import WORKLOADS

_LEFT, _WIDTH, _TOP, _LINE = 180, 480, 56, 24
_TICKS = (0.25, 0.5, 0.75, 1, 1.25, 1.5, 2, 3, 4, 6, 10, 20)
_BLUE, _ORANGE = "#1f6fb4", "#d9730d"


def svg(rows: list[Latency]) -> str:
    ratios = report.counted(rows)
    models = list(dict.fromkeys(row.model for row, _ in ratios))
    values = [1.0, *(ratio for _, ratio in ratios)]
    low, high, bottom = min(values) / 1.1, max(values) * 1.1, _TOP + _LINE * len(models)

    def x(ratio: float) -> int:
        return round(_LEFT + _WIDTH * math.log(ratio / low) / math.log(high / low))

    def y(model: str) -> int:
        return _TOP + _LINE * models.index(model) + _LINE // 2

    parts = [_text(12, 20, "Speed-up over each row's fastest peer", "start")]
    for index, (batch, threads) in enumerate([(1, 1), (1, 2), (16, 1), (16, 2)]):
        words = f"batch {batch}, {'1 thread' if threads == 1 else 'all cores'}"
        left = 18 + 160 * index
        parts += [_mark(left, 38, batch, threads), _text(left + 10, 42, words, "start")]
    for tick in (tick for tick in _TICKS if low <= tick <= high):
        colour = "#333" if tick == 1 else "#ddd"
        parts.append(f'<path d="M{x(tick)} {_TOP}V{bottom}" stroke="{colour}"/>')
        parts.append(_text(x(tick), bottom + 16, f"{tick:g}×", "middle"))
    for model in models:
        parts.append(f'<path d="M{_LEFT} {y(model)}h{_WIDTH}" stroke="#eee"/>')
        parts.append(_text(_LEFT - 8, y(model) + 4, WORKLOADS[model].title, "end"))
    parts += [_mark(x(ratio), y(row.model), row.batch, row.threads) for row, ratio in ratios]
    size = f'width="{_LEFT + _WIDTH + 20}" height="{bottom + 28}"'
    start = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif"'
    return "\n".join(
        [f'{start} font-size="12">', f'<rect {size} fill="#fff"/>', *parts, "</svg>\n"]
    )


def _mark(x: int, y: int, batch: int, threads: int) -> str:
    colour = _BLUE if batch == 1 else _ORANGE
    fill = "none" if threads == 1 else colour
    return f'<circle cx="{x}" cy="{y}" r="4.5" fill="{fill}" stroke="{colour}" stroke-width="1.5"/>'


def _text(x: int, y: int, words: str, anchor: str) -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(words, quote=False)}</text>'
