"""What a user waits for after starting a server."""

from benchmarks.harness.sessions import Session, check_rounds


def first_round(server, algorithm="perceptron"):
    """Create a session of 20 features, and play one round."""
    session = Session(server, algorithm=algorithm)
    reply = session.call("POST", "/update", json={"x": [0.5] * 20, "y": 1}).json()
    check_rounds(reply["counter"]["rounds"], 1)
    return session
