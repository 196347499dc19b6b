"""Results as SVG, drawn by gnuplot. The same results give the same files."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from .accuracy import COLUMNS, WINDOWS
from .check_cost import SIZES
from .jobs import ALGORITHMS
from .programs import on_path, output_of
from .results import Results, Summary, Table
from .tables import number
from .worker_pool import WORKERS

# Okabe and Ito's colours, which the colour-blind can tell apart.
COLOURS = ["#0072B2", "#E69F00", "#009E73", "#CC79A7"]

STYLE = """
set encoding utf8
set terminal svg size 720,{height} font "sans-serif,12" noenhanced background "white"
set title "{title}" font ",14"
set border 1 lc "#888888"
set grid xtics lc "#dddddd" dt 1
set xtics nomirror scale 0 tc "black" format "%.10g"
set ytics nomirror scale 0 tc "black"
set key below horizontal Left reverse samplen 1 width 1
set yrange [{last_row}.6:-0.6]
"""


class Chart(NamedTuple):
    """Bars by row, in a colour for each series: `rows[ROW][SERIES]` holds the samples."""

    name: str
    title: str
    rows: Mapping[str, Mapping[str, list[float]]]
    is_logarithmic: bool = False


def _script(chart: Chart) -> str:
    rows = {
        row.replace('"', "'"): {name: Summary.of(found) for name, found in cells.items() if found}
        for row, cells in chart.rows.items()
        if any(cells.values())
    }
    series = list(dict.fromkeys(name for cells in rows.values() for name in cells))
    if not series:
        return ""
    step = 0.8 / len(series)
    most = max(summary.high for cells in rows.values() for summary in cells.values())
    least, right = (10, most * 2) if chart.is_logarithmic else (0, most * 1.12)

    height = 110 + len(rows) * (14 * len(series) + 9)
    lines = [STYLE.format(height=height, title=chart.title, last_row=len(rows) - 1)]
    lines.append("set logscale x" if chart.is_logarithmic else "")
    lines.append(f"set xrange [{least}:{right}]")
    lines += [f'set ytics add ("{row}" {y})' for y, row in enumerate(rows)]
    plots = []
    for index, name in enumerate(series):
        lines.append(f"$s{index} << END")
        for y, cells in enumerate(rows.values()):
            if name in cells:
                low, median, high = cells[name]
                middle = y - 0.4 + step * (index + 0.5)
                lines.append(f'{median} {middle} {low} {high} "{number(median)}"')
        lines.append("END")
        plots += [
            f"$s{index} using 1:2:({least}):1:($2-{step / 2}):($2+{step / 2}) with boxxyerror"
            f' fs solid noborder lc "{COLOURS[index % len(COLOURS)]}" title "{name}"',
            f'$s{index} using 3:2:($4-$3):(0) with vectors nohead lc "black" notitle',
            f'$s{index} using 4:2:5 with labels left offset 0.4,0.1 font ",10" notitle',
        ]
    return "\n".join([*lines, "plot " + ", ".join(plots), ""])


def _pool_percentages(cells: Mapping[str, list[float]]) -> dict[str, list[float]]:
    return {
        "workers that one tenant can use": [100 * n / WORKERS for n in cells["busy, one alone"]],
        "light requests in time, 1 flood": cells["in time %"],
        "light requests in time, 3 floods": cells["in time %, 3 floods"],
        "3 floods, least ÷ most time": [100 / ratio for ratio in cells["most ÷ least time"]],
    }


def _charts(results: Results) -> Iterator[Chart]:
    def rows_of(group: str) -> dict[str, dict[str, list[float]]]:
        return results.groups.get(group, Table("")).rows

    def by_size(row: str, sizes: list[str]) -> dict[str, list[float]]:
        return {size.replace("-", " "): results.samples(f"{size}/{row}/verdict") for size in sizes}

    names = [algorithm.name for algorithm in ALGORITHMS]
    peers = {
        "ratemap" if row == names[0] else row: by_size(row, list(SIZES)[:3])
        for row in rows_of("1-key")
        if not row.startswith(tuple(names[1:])) and "," not in row
    }
    yield Chart("peers", "A token bucket's check, ns (log scale)", peers, is_logarithmic=True)
    yield Chart("algorithms", "A check, ns", {name: by_size(name, list(SIZES)) for name in names})

    sharing = {
        row: {f"{count} at once": [1000 / ns for ns in found] for count, found in cells.items()}
        for row, cells in rows_of("processes").items()
        if row.startswith((names[0], "mutex"))
    }
    yield Chart("processes", "Millions of checks a second, by processes", sharing)

    peaks: dict[str, dict[str, list[float]]] = {}
    for row, cells in rows_of("accuracy").items():
        scenario, _, window = row.rpartition(", ")
        if window in WINDOWS[1:]:
            peaks.setdefault(scenario, {})[window] = cells[COLUMNS[-1]]
    yield Chart("accuracy", "The most admitted in any minute ÷ the limit", peaks)

    shares = {row: _pool_percentages(cells) for row, cells in rows_of("nginx-pool").items()}
    yield Chart("fair-share", "8 workers behind nginx, % (more is better)", shares)


def draw(results: Results, folder: Path) -> None:
    """Leaves alone the charts for which nothing was measured."""
    gnuplot = on_path("gnuplot")
    folder.mkdir(parents=True, exist_ok=True)
    for chart in _charts(results):
        if script := _script(chart):
            svg = output_of([gnuplot, "--default-settings"], script)
            (folder / f"{chart.name}.svg").write_text(svg)
