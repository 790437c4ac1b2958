// What to say of each algorithm. The server lists them and their params; this adds the advice.
//
// events: whether it reads named features, text among them.
// example: what to type in the form, by each field's path in the request.

export const JOBS = {
  auto_classifier: {
    title: "Classify",
    when: "Spam or not, which topic, who will cancel",
    events: true,
  },
  auto_regressor: {
    title: "Predict a number",
    when: "A price, a delivery time, tomorrow's demand",
    events: true,
  },
  auto_bandit: {
    title: "Test options",
    when: "Which banner, subject line or offer earns most",
    events: true,
  },
  auto_ranker: {
    title: "Rank items",
    when: "Which articles or products to show each visitor",
    events: true,
  },
};

const SPAM = { labels: "ham\nspam", "features.text": "message" };
const ARMS = { arms: "red\ngreen\nblue" };
const BITS = { "features.dimension": "8", "params.k": "2" };
const THRESHOLDS = { "params.hypotheses": "[[0, 0, 0], [0, 0, 1], [0, 1, 1], [1, 1, 1]]" };

const entry = (when, example, events = false) => ({ when, example, events });

export const TEXTBOOK = {
  logistic: entry("you want a small, fast linear model with weights that you can read", SPAM, true),
  perceptron: entry("you want the simplest binary classifier, with a mistake bound", SPAM, true),
  multiclass_perceptron: entry(
    "you want a perceptron for several classes",
    { labels: "sport\nscience\npolitics", "features.text": "headline" },
    true,
  ),
  svm: entry("two classes have noisy labels, and you want a proved regret", SPAM, true),
  winnow: entry("the label is an OR of a few among very many bits", BITS),
  normalized_winnow: entry("few of many features matter, with non-negative weights", BITS),
  halving: entry("the truth is one row of a table that you can list", THRESHOLDS),
  standard_optimal: entry("that table is small, and the worst case must be least", THRESHOLDS),
  disjunction_halving: entry("the label is an OR of very few bits, with no noise", BITS),
  weighted_majority: entry("you combine experts' yes-or-no votes", { labels: "no\nyes" }),
  ridge: entry(
    "you want exact least squares on a few hundred features",
    { "params.l2": "0.1" },
    true,
  ),
  hedge: entry("you blend forecasts, and must keep up with the best", {
    "params.loss": "absolute",
  }),
  gradient_descent: entry("you have convex costs of your own, or constraints on the weights", {
    "features.dimension": "2",
    "params.domain": '{"type": "box", "low": -1, "high": 1}',
  }),
  thompson: entry("rewards lie in a known range, and earning matters more than a verdict", ARMS),
  epsilon_greedy: entry("you want a simple rule whose log can judge other policies", ARMS),
  ucb1: entry("pulls must be deterministic, and each reward comes before the next", ARMS),
  exp3: entry("rewards may be chosen by an adversary", ARMS),
  linucb: entry("the best arm depends on a context of up to a thousand features", ARMS, true),
  square_cb: entry("the best arm depends on a wide or sparse context", ARMS, true),
};

export const readsEvents = (algorithm) => Boolean((JOBS[algorithm] ?? TEXTBOOK[algorithm])?.events);
/** It reads a context if one comes, and most tests send none. */
export const needsNoContext = (algorithm) => algorithm === "auto_bandit";
/** The test for a winner needs pulls that are drawn at random. */
export const namesWinner = (algorithm) => algorithm !== "ucb1";
export const earnsRewards = (kind) => kind === "bandit" || kind === "ranker";
