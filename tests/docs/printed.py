"""What each page's Python examples must print: a pattern, and what the page says of its numbers."""

import re

_NUMBER = r"(-?\d+(?:\.\d+)?(?:e-\d+)?)"

# In a pattern, # stands for a number. The claim is given them all, in order.
PRINTED = {
    "README.md": (r"spam\n(?:red|blue) None\n#\n", lambda rent: rent == 1200),
    "in-process.md": (
        r"leaves \[#, #\]\n#\n",
        lambda leaves, stays, accuracy: leaves > 0.8 and accuracy > 0.9,
    ),
    "dask.md": (r"# rows, #% right\n", lambda rows, right: rows == 6000 and right > 90),
    "auto.md": (
        r"# \[#, #\] Explanation\(.*?feature='area', value=#.*\n",
        lambda forecast, low, high, of_area: low < forecast < high and of_area > 0,
    ),
    "clients.md": (
        r"\w+ # None\n\w+ (?:True|False)\n#\n\[-?1, -?1, -?1\]\n\[#, #\] \[.*\]\n",
        lambda regret, mistakes, no, yes: mistakes > 0 and abs(no + yes - 1) < 1e-9,
    ),
    "banner-test.md": (
        r"show \w+ to visitor-17\nred \d+ # .*\ngreen \d+ # .*\nblue \d+ # .*\n"
        r"clicks gained .*Estimate.*\n",
        lambda red, green, blue: green > max(red, blue),
    ),
    "challenger.md": (
        r"After \d+ rounds, error rates are \{'fraud': #, 'fraud-next': #\}\n",
        lambda champion, challenger: challenger < champion,
    ),
    "day-ahead.md": (
        r"labels 0 rounds late: off by #\nlabels 23 rounds late: off by #\n"
        r"noon: #, between \[#, #\]\n",
        lambda plain, honest, noon, low, high: plain < honest and low < noon < high,
    ),
    "late-labels.md": (
        r"plain #\nfraud #\npay-0 #\npay-1 #\npay-2 #\n",
        lambda plain, windowed, first, *later: (
            plain < 0.15 and windowed > 0.6 and first < 0.5 < min(later)
        ),
    ),
    "offers.md": (
        r"reward a request: #\ngain over the best single model: # \[#, #\]\n",
        lambda reward, gain, low, high: reward > 0.7 and low < 0.05 < high and low <= gain <= high,
    ),
    "rare-positives.md": (
        r"# against # for never flagging\n" + r"[\d.]+: precision #%, recall #%\n" * 4,
        lambda errors, baseline, *pairs: (
            abs(errors - baseline) < 0.005 and pairs[0] < pairs[-2] and pairs[1] > pairs[-1]
        ),
    ),
    "recommender.md": (
        r"\['[\w-]+', '[\w-]+'\]\nclicks a page: #\nclicks lost against that order: # \[#, #\]\n",
        lambda clicks, lost, low, high: clicks > 0.36 and low < lost < high < 0,
    ),
    "tickets.md": (
        r"billing\nlogin\nask a person\nat #: #% routed, #% of them wrongly\n",
        lambda cutoff, share, wrong: cutoff > 0 and 50 < share < 100 and wrong <= 5,
    ),
    "undo-bad-labels.md": (r"mistakes: # -> #\n", lambda before, after: after < before),
}


def assert_as_claimed(page, printed):
    pattern, claim = PRINTED.get(page, ("", lambda: True))
    match = re.fullmatch(pattern.replace("#", _NUMBER), printed)
    assert match, f"{page} printed what tests/docs/printed.py does not expect:\n{printed}"
    assert claim(*map(float, match.groups())), printed
