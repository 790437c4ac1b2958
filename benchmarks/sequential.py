"""How often the report's sequential tests are wrong, how soon they end, and what auto_bandit earns.

    python -m benchmarks.sequential [NAME]...

Every run is seeded and nothing is timed, so the figures do not depend on the machine.
"""

import click
import numpy as np

from regretless.learners.auto.auto_bandit.learner import AutoBandit
from regretless.reports.drift import DriftDetector
from tests.support.report_traffic import Traffic

BATCH = 250


def until_winner(traffic, batch, most):
    """The winner and the pulls that it took, reading after every batch."""
    for pulls in range(BATCH, most + 1, BATCH):
        batch(traffic, pulls)
        if (winner := traffic.winner()) is not None:
            return winner, pulls
    return None, np.inf


def revenue(traffic, chances, count):
    """Most visitors spend nothing, and the others about 24."""
    arms, pulls = traffic.pull(count)
    spent = (traffic.rng.random(count) < np.asarray(chances)[arms]) * traffic.rng.lognormal(
        3, 0.6, count
    )
    traffic.reward(pulls, spent)
    return arms


def false_winners(runs=1000):
    """Tests between equal arms that name a winner in 2,500 pulls, of which 40% pay"""

    def clicks(rate, reporting="in order"):
        return lambda t, pulls: t.clicks(np.full(len(t.allowed), rate(pulls)), BATCH, reporting)

    steady, drifting = (lambda _: 0.4), (lambda pulls: 0.4 + 0.3 * np.sin(pulls / 300))
    for title, batch in [
        ("steady rates", clicks(steady)),
        ("only clicks reported", clicks(steady, "clicks only")),
        ("rates drift together", clicks(drifting)),
        ("revenue", lambda t, _: revenue(t, [0.4, 0.4], BATCH)),
    ]:
        ends = [until_winner(Traffic(AutoBandit, 2, s), batch, 2_500) for s in range(runs)]
        yield title, f"{sum(winner is not None for winner, _ in ends)} of {runs}"


def time_to_winner(runs=41):
    """Median pulls until the right arm is named"""
    for title, arms, batch in [
        ("3% against 4%", 2, lambda t, _: t.clicks([0.03, 0.04], BATCH)),
        ("revenue, half as much again", 3, lambda t, _: revenue(t, [0.2, 0.2, 0.3], BATCH)),
    ]:
        ends = [until_winner(Traffic(AutoBandit, arms, s), batch, 60_000) for s in range(runs)]
        wrong = sum(winner not in (None, arms - 1) for winner, _ in ends)
        pulls = np.median([pulls if winner == arms - 1 else np.inf for winner, pulls in ends])
        yield title, f"{pulls:,.0f}; wrong in {wrong} of {len(ends)}"


def earnings(runs=3):
    """What auto_bandit earns with no params: mean (least)"""

    def on_revenue(traffic):
        return np.mean([revenue(traffic, [0.2, 0.2, 0.3], 500) == 2 for _ in range(40)])

    def on_many_arms(traffic):
        rates = traffic.rng.beta(1, 50, 1000)
        earned = [rates[traffic.clicks(rates, 1000)].mean() for _ in range(30)]
        return np.mean(earned[15:]) / rates.mean()

    def on_swap(traffic):
        for _ in range(100):
            traffic.clicks([0.1, 0.05], 100)
        return np.mean([traffic.clicks([0.05, 0.1], 100) for _ in range(100)])

    for title, arms, measure in [
        ("revenue: share on the best arm", 3, on_revenue),
        ("1,000 arms: clicks over random's", 1000, on_many_arms),
        ("rates swap: share on the new best in 10,000 pulls", 2, on_swap),
    ]:
        got = [measure(Traffic(AutoBandit, arms, s)) for s in range(runs)]
        yield title, f"{np.mean(got):.2f} ({min(got):.2f})"


def intervals(runs=200):
    """Share of runs in which an interval ever misses in 3,000 pulls"""
    rates = np.array([0.02, 0.03, 0.08])
    for reporting in ("in order", "clicks only"):
        arm_missed = gain_missed = 0
        for seed in range(runs):
            traffic, gained, missed = Traffic(AutoBandit, 3, seed), [], np.zeros(4, bool)
            for _ in range(12):
                chances = traffic.learner.distribution(None, traffic.allowed)
                gained.append(chances @ rates - rates.mean())
                traffic.clicks(rates, BATCH, reporting)
                document = traffic.report.document()
                gain = (document["lifetime"]["gain"] or {"interval": [-1, 1]})["interval"]
                low, high = np.array([*(arm["interval"] for arm in document["arms"]), gain]).T
                truth = np.append(rates, np.mean(gained))
                missed |= (truth < low) | (truth > high)
            arm_missed += missed[:3].mean() / runs
            gain_missed += missed[3] / runs
        yield f"an arm's mean, {reporting}", f"{arm_missed:.1%}"
        yield f"gain, {reporting}", f"{gain_missed:.1%}"


def drift(runs=100):
    """Median rounds to an alarm, and false alarms in 100,000 rounds"""
    rng = np.random.default_rng(0)

    def alarms(scores):
        detector = DriftDetector(centred=False)
        detector.scan(np.asarray(scores, float), 1)
        return np.array(detector.alarms)

    def mistakes(rates):
        return rng.random(len(rates)) < rates

    def errors(sizes):
        return abs(rng.normal(0, sizes))

    learning = 0.1 + 0.4 / np.sqrt(1 + np.arange(100_000) / 20)
    for title, draw, before, after in [
        ("error rate from 10% to 20%, after 5,000 rounds", mistakes, np.full(5000, 0.1), 0.2),
        ("the same after 1,000 rounds", mistakes, np.full(1000, 0.1), 0.2),
        ("the same after learning from 50% to 11%", mistakes, learning[:20_000], 0.2),
        ("error rate from 1% to 3%", mistakes, np.full(5000, 0.01), 0.03),
        ("errors grow by half", errors, np.full(5000, 1.0), 1.5),
    ]:
        stream = np.append(before, np.full(10_000, after))
        delays = (alarms(draw(stream)) - float(len(before)) for _ in range(runs))
        yield title, f"{np.median([d[d > 0].min(initial=np.inf) for d in delays]):,.0f}"
    for title, draw, levels in [
        ("steady 10% mistakes", mistakes, np.full(100_000, 0.1)),
        ("steady 50% mistakes", mistakes, np.full(100_000, 0.5)),
        ("steady errors", errors, np.full(100_000, 1.0)),
        ("improving classifier", mistakes, learning),
        ("improving regressor", errors, learning),
    ]:
        yield title, f"{np.mean([len(alarms(draw(levels))) for _ in range(runs)]):.2f}"


PARTS = {f.__name__: f for f in (false_winners, time_to_winner, earnings, intervals, drift)}


@click.command(help=__doc__, epilog=f"NAME is one of: {', '.join(PARTS)}.")
@click.argument("names", nargs=-1, type=click.Choice(list(PARTS)), metavar="[NAME]...")
def main(names):
    for name in names or PARTS:
        click.echo(f"### {PARTS[name].__doc__}\n\n| Case | Result |\n| --- | --- |")
        for case, result in PARTS[name]():
            click.echo(f"| {case} | {result} |")
        click.echo()


if __name__ == "__main__":
    main()
