"""Experiments that show each guarantee on a live stream, written against the client.

Each is a module whose `measure` plays rounds on a server and returns rows, and whose `draw` turns
those rows into a figure. This file imports nothing, so the names can be listed at no cost.
"""

SUMMARIES = {
    "halving": "adversaries against halving and the optimal algorithm",
    "multiclass": "the multiclass perceptron under its margin bound",
    "hard-perceptron": "d examples that cost the perceptron about 4^d errors",
    "disjunctions": "halving, Winnow and the perceptron as features are added",
    "gradient-descent": "adaptive and fixed rates under their regret bounds",
    "svm": "online against offline SVMs on handwritten 3s and 5s",
    "epsilon-greedy": "logarithmic regret, and the price of exploring too little",
}


class ExperimentError(Exception):
    """Something that the user can put right. The message says how."""
