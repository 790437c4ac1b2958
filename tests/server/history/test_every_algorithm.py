from tests.support.cases import as_batches, each_case, play, script
from tests.support.exports import bits, forked, imported


@each_case()
def test_an_import_and_a_fork_continue_like_the_original(app, case):
    original = case.create(app, case.title)
    calls = script(case, 24)
    cut = max(i for i, (verb, _) in enumerate(calls[:-8]) if verb == case.verbs[0]) + 1
    play(original, as_batches(calls[:cut]))
    assert original.counter["pending"] > 0

    copies = [
        imported(app, original.get("export"), f"{case.title}.import"),
        forked(original, f"{case.title}.fork", at_round=original.counter["rounds"]),
    ]
    app.forget_memory()
    repeated = [call for call in calls[:cut] if "id" in call[1]][-3:]
    rest = [*repeated, *as_batches(calls[cut:])]
    replies, state = play(original, rest), bits(original)
    for copy in copies:
        assert play(copy, rest) == replies
        assert bits(copy) == state
    assert copies[1].get("rounds") == original.get("rounds")
