"""Turns the JSON of `pytest benches` into one table, which it also saves beside that file, and one chart."""

import argparse
import json
from pathlib import Path

BARS = {
    "tutorial tf.data": "#c9c9c9",
    "best other reader": "#8d8d8d",
    "tfrush as tf.data": "#7fb2e0",
    "tfrush": "#1463a8",
}


def number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def table(results):
    lines = ["| Benchmark | Figures | Ratios |", "|---|---|---|"]
    for name, result in results.items():
        figures = "; ".join(f"{label} {number(value)}" for label, value in result["figures"].items())
        ratios = [
            f"{first} / {second} **{ratio:.2f}**"
            + (f" ({'meets' if ratio >= goal else 'MISSES'} {goal})" if goal else "")
            for first, second, ratio, goal in result["ratios"]
        ]
        lines.append(f"| {name} | {figures} {result['unit']} | {'; '.join(ratios)} |")
    return "\n".join(lines) + "\n"


def chart(results, path):
    import matplotlib
    from matplotlib.figure import Figure

    reads = {name[5:-1]: dict(result["figures"]) for name, result in results.items() if name.startswith("read[")}
    peers = [result["figures"] for name, result in results.items() if name.startswith("peer[")]
    for name, rates in reads.items():
        rates["best other reader"] = max((peer.get(name, 0) for peer in peers), default=0)
    axes = Figure((9, 3.6), layout="constrained").subplots()
    for at, (label, colour) in enumerate(BARS.items()):
        ratios = [rates[label] / rates["tuned tf.data"] for rates in reads.values()]
        bars = axes.bar(
            [group + (at - 1.5) * 0.21 for group in range(len(reads))], ratios, 0.2, color=colour, label=label
        )
        axes.bar_label(bars, [f"{ratio:.1f}" if ratio else "" for ratio in ratios], fontsize=7)
    axes.axhline(1, color="black", linewidth=0.6, label="tuned tf.data")
    axes.set(xticks=range(len(reads)), xticklabels=list(reads), ylabel="records per second, tuned tf.data = 1")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="upper left", fontsize=8)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "tfrush"}):
        axes.figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, nargs="+", help="a later file's results replace an earlier one's")
    parser.add_argument("--chart", type=Path)
    arguments = parser.parse_args()
    runs = [run for path in arguments.results for run in json.loads(path.read_text())["benchmarks"]]
    results = {run["name"].removeprefix("test_"): run["extra_info"] for run in runs if run["extra_info"]}
    arguments.results[0].with_suffix(".md").write_text(table(results))
    print(table(results))
    if arguments.chart:
        chart(results, arguments.chart)
