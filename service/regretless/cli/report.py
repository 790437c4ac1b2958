"""`regretless report`: how well a session is doing."""

import json
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import click

from regretless.cli import terminal
from regretless.cli.terminal import figure

_Document = Mapping[str, Any]

_METRICS = {
    "rounds": "rounds",
    "label_delay": "median delay of labels, in rounds",
    "error_rate": "error rate",
    "baseline_error_rate": "  always the commonest label",
    "log_loss": "log loss",
    "auc": "AUC",
    "average_precision": "average precision",
    "mae": "mean absolute error",
    "baseline_mae": "  always the mean so far",
    "rmse": "root mean squared error",
    "coverage": "coverage of intervals",
    "mean_loss": "mean loss",
    "mean_reward": "mean reward",
    "gain": "gain over uniform choice",
}
_SHARES = ("error_rate", "baseline_error_rate", "coverage")
_MOST_ROWS = 12
_MOST_ALARMS = 5
_WIDTH = 96


@click.command()
@click.argument("name")
@terminal.url_option
@click.option("--window", type=int, metavar="N", help="Rounds that count as recent. Default 1,000.")
@click.option(
    "--threshold", type=float, metavar="P", help="Show the recent rounds as if served at this."
)
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
def report(
    name: str, url: str | None, window: int | None, threshold: float | None, as_json: bool
) -> None:
    """Show how well a session is doing, beside a baseline."""
    with terminal.refusals(), terminal.connect(url) as client:
        session = client.session(name)
        document = session.report(window=window, threshold=threshold)
    if as_json:
        click.echo(json.dumps(dict(document), indent=2))
        return
    title = f"{session.name} ({session.info.algorithm})"
    if threshold is not None:
        title += f", with the recent rounds as if served at a threshold of {threshold:g}"
    click.echo("\n".join([terminal.printable(title), *describe_report(document)]))


def describe_report(report: _Document) -> Iterator[str]:
    """The report as indented lines that are safe to print. Each part begins with a blank one."""
    for part in (
        _metrics(report),
        _classes(report),
        _confidence(report),
        _arms(report),
        _notes(report),
    ):
        if lines := list(part):
            yield ""
            yield from (f"  {line}".rstrip() for line in lines)


def _metrics(report: _Document) -> Iterator[str]:
    periods = report["lifetime"], report["recent"]
    since = report["since_round"]
    rows = [("", "LIFETIME" if since == 1 else f"FROM ROUND {since:,}", "RECENT")]
    for key, title in _METRICS.items():
        lifetime, recent = (period.get(key) for period in periods)
        if key == "label_delay" and not (lifetime or recent):
            continue
        if lifetime is not None or recent is not None:
            show = _gain if key == "gain" else _share if key in _SHARES else figure
            rows.append((title, show(lifetime), show(recent)))
    return _table(rows)


def _classes(report: _Document) -> Iterator[str]:
    pairs = zip(*(report[p].get("classes") or () for p in ("lifetime", "recent")), strict=True)
    rows = [
        (
            str(lifetime["label"]),
            figure(lifetime["support"]),
            *(_share(one[key]) for one in (lifetime, recent) for key in ("precision", "recall")),
        )
        for lifetime, recent in sorted(pairs, key=lambda pair: -pair[0]["support"])
    ]
    header = "CLASS", "ROUNDS", "PRECISION", "RECALL", "RECENT PRECISION", "RECENT RECALL"
    return _first_rows(header, rows, "classes")


def _confidence(report: _Document) -> Iterator[str]:
    """With two classes a threshold is the usual choice, and the AUC speaks for it."""
    if len(report["recent"].get("classes") or ()) > 2:
        rows = [
            (f"{row['cutoff']:g}", _share(row["share"]), _share(row["error_rate"]))
            for row in report.get("confidence") or ()
        ]
        yield from _first_rows(("AT LEAST THIS SURE", "RECENT ROUNDS", "ERROR RATE"), rows, "rows")


def _arms(report: _Document) -> Iterator[str]:
    rows = [
        (
            str(arm["arm"]),
            figure(arm["pulls"]),
            figure(arm["mean"]),
            _interval(arm["interval"]),
            _share(arm["chance_best"]),
        )
        for arm in sorted(report.get("arms") or (), key=lambda arm: -arm["chance_best"])
    ]
    yield from _first_rows(("ARM", "PULLS", "MEAN", "95% INTERVAL", "CHANCE BEST"), rows, "arms")
    if rows:
        winner = report["winner"]
        named = "none has been shown to be best" if winner is None else str(winner)
        yield terminal.printable(f"Winner: {named}")
        yield from textwrap.wrap(report["basis"], _WIDTH)
    if gain := report.get("personalised"):
        yield f"Gain over the best arm: {figure(gain['value'])}, {_interval(gain['interval'])}"


def _notes(report: _Document) -> Iterator[str]:
    if alarms := report["drift"]["alarms"]:
        earlier = "...; " if len(alarms) > _MOST_ALARMS else ""
        yield f"Drift alarms at rounds: {earlier}{'; '.join(map(figure, alarms[-_MOST_ALARMS:]))}"
    for warning in report["warnings"]:
        text = terminal.printable(f"Warning: {warning}")
        yield from textwrap.wrap(text, _WIDTH, subsequent_indent="  ", break_on_hyphens=False)


def _first_rows(header: Sequence[str], rows: Sequence[Sequence[str]], noun: str) -> Iterator[str]:
    if rows:
        yield from _table([header, *rows[:_MOST_ROWS]])
    if len(rows) > _MOST_ROWS:
        yield f"({_MOST_ROWS} of {len(rows):,} {noun})"


def _table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    cells = [list(map(terminal.printable, row)) for row in rows]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    for name, *figures in cells:
        yield "  ".join([name.ljust(first), *map(str.rjust, figures, widths)])


def _share(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.2%}" if 0 < value < 0.1 else f"{value:.1%}"


def _interval(ends: Sequence[float]) -> str:
    return " to ".join(map(figure, ends))


def _gain(gain: _Document | None) -> str:
    return "-" if gain is None else f"{figure(gain['value'])} ({_interval(gain['interval'])})"
