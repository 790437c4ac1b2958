"""Simulated visitors for a plain bandit and its report, with no session between them."""

import numpy as np

from regretless.learners.base import Setup, Shape
from regretless.learners.kinds import Feedback
from regretless.reports.bandit import bandit_report


class Traffic:
    def __init__(self, algorithm, arms, seed, **params):
        self.learner = algorithm(algorithm.params_model(**params), Setup(arms=arms))
        self.learner.grow(Shape(choices=arms))
        self.report = bandit_report(self.learner)
        self.rng = np.random.default_rng(seed)
        self.allowed = np.arange(arms)

    def pull(self, count):
        """The arms drawn, and the open pulls. One distribution serves the whole batch."""
        chances = self.learner.distribution(None, self.allowed)
        arms = self.rng.choice(self.allowed, count, p=chances)
        pulls, stated = [], chances.tolist()
        for arm in arms.tolist():
            self.learner.issue(arm, None)
            ticket = self.report.pulled(arm, stated[arm], self.allowed, chances)
            pulls.append((arm, stated[arm], ticket))
        return arms, pulls

    def reward(self, pulls, rewards, order=None):
        """Reward the pulls whose rows are in `order`, or all of them."""
        rewards = np.asarray(rewards, float).tolist()
        for row in range(len(pulls)) if order is None else order:
            arm, probability, ticket = pulls[row]
            feedback = Feedback(arm, rewards[row], probability=probability)
            self.learner.learn(feedback)
            self.report.rewarded(feedback, ticket)

    def log(self, arms, rewards, probabilities=None):
        """Tell of pulls made elsewhere."""
        chances = [None] * len(arms) if probabilities is None else list(map(float, probabilities))
        for arm, reward, chance in zip(arms.tolist(), map(float, rewards), chances, strict=True):
            feedback = Feedback(arm, reward, probability=chance, elsewhere=True)
            self.learner.learn(feedback)
            self.report.rewarded(feedback)

    def clicks(self, rates, count, reporting="in order"):
        """One batch of pulls and clicks. Returns the arms drawn."""
        arms, pulls = self.pull(count)
        clicked = self.rng.random(count) < np.asarray(rates)[arms]
        order = {
            "in order": None,
            "clicks only": np.flatnonzero(clicked),
            "clicks first": np.argsort(~clicked, kind="stable"),
            "by arm": np.argsort(arms, kind="stable"),
        }[reporting]
        self.reward(pulls, clicked, order)
        return arms

    def winner(self):
        return self.report.winner(self.allowed)
