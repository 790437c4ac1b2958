"""How often the report's sequential tests are wrong, how soon they end, and what auto_bandit earns.

    python -m benchmarks.sequential [NAME]...

Every run is seeded and nothing is timed, so the figures do not depend on the machine.
"""

import click
import numpy as np

from regretless import Model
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


def paying(draw):
    """A batch whose rewards are `draw(rng, arms, pulls so far)`."""

    def batch(traffic, pulls):
        arms, opened = traffic.pull(BATCH)
        traffic.reward(opened, draw(traffic.rng, arms, pulls))
        return arms

    return batch


def stars(means):
    return paying(lambda rng, arms, _: rng.normal(np.take(means, arms)).round().clip(1, 5))


def heavy_tails(rng, arms, _):
    """Pareto orders with no variance, a tenth of them refunded."""
    signs = rng.choice([0, 1, -1], len(arms), p=[0.6, 0.36, 0.04])
    return signs * (1 + rng.pareto(1.5, len(arms)))


def logged(traffic, _):
    """Each arm suits one segment, and the logger leant far harder on the first arm's."""
    first = traffic.rng.random(BATCH) < 0.5
    chance = np.where(first, 0.5, 0.05)  # of arm 0
    arms = 1 * (traffic.rng.random(BATCH) >= chance)
    paid = traffic.rng.random(BATCH) < np.where(first == (arms == 0), 0.6, 0.2)
    traffic.log(arms, paid, np.where(arms == 0, chance, 1 - chance))


def with_contexts(model, rng, _):
    """Each arm suits one segment, of unequal sizes, and their averages are the same."""
    rare = rng.random(BATCH) < 0.2
    pulls = model.pull_batch(x=[{"segment": "rare" if one else "common"} for one in rare])
    rates = 0.4 + np.where(rare, 0.2, -0.05) * np.where(pulls.arm, 1, -1)
    model.reward_batch(id=pulls.id, reward=(1 * (rng.random(BATCH) < rates)).tolist(), rows=False)


def with_units(model, rng, pulls):
    """Visitors come again and again, and a buyer reports a purchase each time."""
    units = rng.integers(0, pulls, BATCH)
    model.pull_batch(unit=units.tolist(), rows=False)
    model.reward_batch(unit=units.tolist(), reward=(1 * (units % 5 < 2)).tolist(), rows=False)


def false_winners(runs=200):
    """Tests between equal arms that name a winner in 2,500 pulls, of which 40% pay"""

    def clicks(rate, reporting="in order"):
        return lambda t, pulls: t.clicks(np.full(len(t.allowed), rate(pulls)), BATCH, reporting)

    def named_by_model(batch, seed):
        model, rng = Model(algorithm="auto_bandit", arms=2, seed=seed), np.random.default_rng(seed)
        for pulls in range(BATCH, 2_501, BATCH):
            batch(model, rng, pulls)
            if model.report(window=1).winner is not None:
                return True
        return False

    steady, drifting = (lambda _: 0.4), (lambda pulls: 0.4 + 0.3 * np.sin(pulls / 300))
    for title, batch in [
        ("steady rates", clicks(steady)),
        ("only clicks reported", clicks(steady, "clicks only")),
        ("rates drift together", clicks(drifting)),
        ("heavy tails and refunds", paying(heavy_tails)),
        ("ratings", stars([4, 4])),
        ("logged, with probabilities that depend on a context", logged),
    ]:
        ends = [until_winner(Traffic(AutoBandit, 2, s), batch, 2_500) for s in range(runs)]
        yield title, f"{sum(winner is not None for winner, _ in ends)} of {runs}"
    for title, batch in [("contexts", with_contexts), ("units", with_units)]:
        yield title, f"{sum(named_by_model(batch, s) for s in range(runs // 2))} of {runs // 2}"


def time_to_winner(runs=101):
    """Median pulls until the right arm is named"""

    def latencies(rng, arms, _):
        return -np.take([220, 200, 180], arms) * rng.lognormal(0, 0.3, len(arms))

    for title, arms, batch in [
        ("3% against 4%", 2, lambda t, _: t.clicks([0.03, 0.04], BATCH)),
        ("85% against 90%", 2, lambda t, _: t.clicks([0.85, 0.9], BATCH)),
        ("4 stars against 4.3", 2, stars([4, 4.3])),
        ("latencies of 220, 200 and 180 ms", 3, paying(latencies)),
        ("revenue, half as much again", 3, lambda t, _: revenue(t, [0.2, 0.2, 0.3], BATCH)),
    ]:
        ends = [until_winner(Traffic(AutoBandit, arms, s), batch, 40_000) for s in range(runs)]
        wrong = sum(winner not in (None, arms - 1) for winner, _ in ends)
        pulls = np.median([pulls if winner == arms - 1 else np.inf for winner, pulls in ends])
        yield title, f"{pulls:,.0f}; wrong in {wrong} of {len(ends)}"


def earnings(runs=10):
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

    def on_sale(traffic):
        for _ in range(6):
            traffic.clicks([0.2, 0.25], 500)
        return np.mean([traffic.clicks([0.04, 0.05], 500) for _ in range(34)])

    for title, arms, measure in [
        ("both rates fall fivefold: share on the better in 17,000 pulls", 2, on_sale),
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
