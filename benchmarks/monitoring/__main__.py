import argparse
import json
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks import peer_environments, report
from benchmarks.monitoring import in_browser, load, many_jobs, side_by_side
from benchmarks.monitoring.own import Runyard
from benchmarks.monitoring.peers import VERSIONS
from benchmarks.monitoring.side_by_side import Figures
from benchmarks.report import Row, figure


def _peer(name: str) -> Figures:
    peer_environments.install(name, VERSIONS[name])
    with tempfile.TemporaryDirectory() as folder:
        return Figures(**json.loads(peer_environments.run_apart("benchmarks.monitoring.peers", name, folder)))


def _summary(found: Figures) -> str:
    return (
        f"{found.points_per_second:,.0f} points/s, {found.call_seconds * 1e6:,.1f} µs a call, "
        f"chart in {found.chart_seconds * 1000:,.1f} ms (spike {'kept' if found.keeps_spike else 'lost'}), "
        f"readable in {found.readable_seconds * 1000:,.0f} ms, {found.bytes_per_point:.1f} bytes a point"
    )


def _beside_peers(names: list[str], folder: Path) -> list[Row]:
    runyard = Runyard(folder)
    own = side_by_side.measure(runyard)
    with runyard.serving():
        longest, keeps_spike = side_by_side.chart(runyard, "10M")
    kept = own.keeps_spike and keeps_spike
    rows = [
        Row("Runyard", _summary(own)),
        Row("The spike, among 1M and 10M points", "kept" if kept else "lost", "kept", not kept),
        _ratio(f"Chart of 10M points ({longest * 1000:.1f} ms) to 1M", longest / own.chart_seconds, most=2),
        figure("Disk for each point", own.bytes_per_point, "bytes", under=14, decimals=1),
    ]
    peers = []
    for name in names:
        try:
            peers.append(_peer(name))
            rows.append(Row(f"{name} {VERSIONS[name]}", _summary(peers[-1])))
        except peer_environments.Unavailable as error:
            print(f"{name} was not measured: {error}", file=sys.stderr)
            rows.append(Row(name, "not measured", "measured", missed=True))
    if peers:
        speed = own.points_per_second / max(peer.points_per_second for peer in peers)
        rows += [
            Row("Points/s to the best peer's", f"{speed:.2f} times", "at least 3", speed < 3),
            _ratio(
                "Log call to the best peer's",
                own.call_seconds / min(peer.call_seconds for peer in peers),
                0.5,
            ),
            _ratio(
                "Chart to the best peer's", own.chart_seconds / min(peer.chart_seconds for peer in peers), 0.5
            ),
        ]
    return rows


def _ratio(measure: str, ratio: float, most: float) -> Row:
    return Row(measure, f"{ratio:.2f} times", f"at most {most}", ratio > most)


def main() -> int:
    parts: dict[str, Callable[[Path], list[Row]]] = {
        "drawing": in_browser.until_drawn,
        "log": in_browser.long_log,
        "supervisor": load.supervisor,
        "crowd": load.crowd,
        "pages": many_jobs.pages,
    }
    parser = argparse.ArgumentParser(prog="python -m benchmarks.monitoring")
    parser.add_argument("--only", nargs="+", choices=["series", *parts], help="default: every part")
    parser.add_argument("--peers", nargs="*", choices=VERSIONS, default=list(VERSIONS), help="default: all")
    options = parser.parse_args()
    parts = {"series": partial(_beside_peers, options.peers), **parts}
    print(report.machine(), flush=True)
    missed = False
    for name in options.only or parts:
        with tempfile.TemporaryDirectory() as folder:
            rows = parts[name](Path(folder))
        print(f"\n{report.table(rows)}", flush=True)
        missed |= any(row.missed for row in rows)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
