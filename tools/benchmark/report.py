"""The benchmark's results as Markdown tables."""

from tools.benchmark.latency import TENFOLD, Latency
from tools.benchmark.peers import PEERS, Peer
from tools.benchmark.startup import Startup
from tools.catalog import MODELS, Framework

_FRAMEWORKS: dict[Framework, str] = {"tf": "TensorFlow", "jax": "JAX"}

Row = dict[str, str]


def markdown(latencies: list[Latency], startups: list[Startup]) -> str:
    sections = []
    for framework, name in _FRAMEWORKS.items():
        results = [each for each in latencies if MODELS[each.model].framework == framework]
        ran = {title for each in results for title in (*each.medians_ms, *each.failures)}
        peers = [peer for peer in PEERS if peer.title in ran]
        for threads in sorted({each.threads for each in results}):
            rows = [_latency_row(each, peers, name) for each in results if each.threads == threads]
            count = "1 thread" if threads == 1 else f"{threads} threads"
            sections.append(_table(f"{name} models: milliseconds for one call on {count}", rows))

        own = [each for each in startups if MODELS[each.model].framework == framework]
        if rows := [_startup_row(each, name) for each in own]:
            sections.append(_table(f"{name} models: process start to first result", rows))

    failures = [
        f"- {title} on {each.model}, threads = {each.threads}: {' '.join(reason.split())}"
        for each in latencies
        for title, reason in each.failures.items()
    ]
    if failures:
        sections.append("\n".join(["### Failures", "", *failures]))
    return "\n\n".join(sections)


def _latency_row(result: Latency, peers: list[Peer], framework: str) -> Row:
    titles = [peer.title for peer in peers]
    baselines = [peer.title for peer in peers if peer.is_baseline]
    own, best = result.best_ms([TENFOLD]), result.best_ms([TENFOLD, *titles])
    row = {"model": result.model}
    for title in [TENFOLD, *titles]:
        ms = result.best_ms([title])
        row[title] = "failed" if ms is None else _figure(ms)
        if peers and ms is not None and ms == best:
            row[title] = f"**{row[title]}**"
    if baselines:
        row[f"speed-up over {framework}"] = _ratio(result.best_ms(baselines), own)
    if titles != baselines:
        row["time ÷ fastest peer's"] = _ratio(own, result.best_ms(titles))
    return row


def _startup_row(result: Startup, framework: str) -> Row:
    own, baseline = result.tenfold, result.baseline
    row = {"model": result.model, "Tenfold, s": _figure(own.seconds)}
    if baseline:
        row[f"{framework}, s"] = _figure(baseline.seconds)
        row["speed-up"] = _ratio(baseline.seconds, own.seconds)
        row[f"{framework} peak, MB"] = f"{baseline.peak_rss_bytes / 1e6:.0f}"
    over = " (over)" if own.peak_rss_bytes > result.memory_budget_bytes else ""
    row["Tenfold peak, MB"] = f"{own.peak_rss_bytes / 1e6:.0f}{over}"
    row["1.2 × weights + 60, MB"] = f"{result.memory_budget_bytes / 1e6:.0f}"
    return row


def _figure(value: float) -> str:
    return f"{value:.0f}" if value >= 99.95 else f"{value:#.3g}"


def _ratio(numerator: float | None, denominator: float | None) -> str:
    return f"{_figure(numerator / denominator)}×" if numerator and denominator else ""


def _table(heading: str, rows: list[Row]) -> str:
    columns = list(dict.fromkeys(column for row in rows for column in row))
    cells = [columns, *([row.get(column, "") for column in columns] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * widths[0], *(":".rjust(width, "-") for width in widths[1:])])
    lines = [
        " | ".join([name.ljust(widths[0]), *map(str.rjust, figures, widths[1:])])
        for name, *figures in cells
    ]
    return "\n".join([f"### {heading}", "", *(f"| {line} |" for line in lines)])
