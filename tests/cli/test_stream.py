import gzip
import json
import signal
import subprocess
import sys
import threading
import time

import httpx
import numpy as np
import pytest

from regretless.cli.streaming import origin, source
from regretless.formats.npz import rows as npz_rows
from tests.support.files import npz
from tests.support.formats import compressed_npz
from tests.support.needs import shared_data
from tests.support.streaming import Streamer

# Read piece by piece, each of these columns would be taken for something else in some piece.
AWKWARD = (
    "Sales\r\n\r\nSize;code;town;y\r\n"
    "1.234;007;NA;1\r\n"
    '2;x1;"Zürich; ""old""\r\ntown";0\r\n'
    ";x2;;+1\r\n"
    "0,5;x3;Bern;0,0\r\n"
).encode("cp1252")
AWKWARD_X = [
    {"Size": 1234, "code": "007", "town": "NA"},
    {"Size": 2, "code": "x1", "town": 'Zürich; "old"\ntown'},
    {"Size": None, "code": "x2", "town": None},
    {"Size": 0.5, "code": "x3", "town": "Bern"},
]
X = np.array([[1.0, 0, 2], [0, 3, 0], [0, 0, 0], [4, 5, 6], [0, 1, 1]])
LOGISTIC = ["--algorithm", "logistic"]
SIMPLEX = '{"domain": {"type": "simplex"}}'
Y = [1, 0, 0, 1, 0]
CSR = {"data": X[X != 0], "indices": X.nonzero()[1], "indptr": [0, 2, 3, 3, 6, 8], "shape": X.shape}


@pytest.fixture
def cli(shared_server, tmp_path):
    return Streamer(shared_server, tmp_path)


def model_of_single_calls(cli, xs, ys):
    cli.renew()
    cli.create(algorithm="logistic", labels=[0, 1])
    for x, y in zip(xs, ys, strict=True):
        cli.post("/update", x=x, y=y)
    return cli.get("/model")


def numbered_rows(count):
    return "a,y\n" + "".join(f"{n},{n % 2}\n" for n in range(count))


@pytest.mark.parametrize(
    ("name", "options", "rounds"),
    [
        ("phishing.csv", "--target is_phishing", 1250),
        ("segment.csv", "--target category", 2310),
        ("sms_spam.tsv", "--columns label,text --target label --text text", 5574),
        ("trump_approval.csv", "--algorithm hedge --target five_thirty_eight", 1001),
        ("heart_scale", "", 270),
        ("agaricus.txt.train", "--algorithm winnow", 6513),
        ("a1a.t", "--labels 0,1", 30956),
        ("svmlight_classification.txt", "", 6),
        ("mnist_10k.npz", "--algorithm multiclass_perceptron", 10000),
        ("obd_random_men.csv.gz", "--algorithm ucb1 --map arm:item_id,reward:click", 10000),
    ],
)
@pytest.mark.slow
def test_every_public_file_loads_whole(cli, name, options, rounds):
    assert cli.counter(shared_data(name), *options.split())["rounds"] == rounds


@pytest.mark.slow
def test_mnist_gives_the_figures_of_an_independent_svm(cli):
    options = ["--map", "x:x_train,y:y_train", "--algorithm", "svm", "--labels", "5,3"]
    printed = cli.run(shared_data("mnist_3v5.npz"), *options).stdout
    for figure in ("11,552 rounds", "718 (6.2%)", "at most 932.1", "2,298.2 on regret (proved)"):
        assert figure in printed


def test_the_invalid_libsvm_file_is_refused(cli):
    assert 'Line 1: the label "python"' in cli.refusal(shared_data("svmlight_invalid.txt"))


@pytest.mark.parametrize(
    ("way", "rows"), [("file", 1), ("file", 5000), ("gzip", 2), ("pipe", 1), ("gzip in a pipe", 3)]
)
def test_a_table_gives_what_single_calls_give_however_it_is_cut(cli, way, rows):
    body = gzip.compress(AWKWARD) if "gzip" in way else AWKWARD
    path = "-" if "pipe" in way else cli.file(body)
    cli.counter(path, *LOGISTIC, "--batch-rows", rows, piped=body)
    assert cli.get("/model") == model_of_single_calls(cli, AWKWARD_X, [1, 0, 1, 0])


@pytest.mark.parametrize("rows", [1, 5000])
def test_a_column_that_starts_empty_is_null_however_it_is_cut(cli, rows):
    cli.counter(cli.file("a,t,y\n,,1\n2,x,0\n,,1\n3,z,0\n"), *LOGISTIC, "--batch-rows", rows)
    empty = {"a": None, "t": None}
    xs = [empty, {"a": 2, "t": "x"}, empty, {"a": 3, "t": "z"}]
    assert cli.get("/model") == model_of_single_calls(cli, xs, [1, 0, 1, 0])


@pytest.mark.parametrize("piped", [False, True])
@pytest.mark.parametrize(
    ("body", "options"),
    [
        (npz(x=X, y=Y), []),
        (compressed_npz(x=np.asfortranarray(X.astype(">f4")), y=Y), []),
        (compressed_npz(y=Y, **CSR), []),
        ("1 1:1 3:2\n# no round\n0 2:3\n0\n1 1:4 2:5 3:6\n0 2:1 3:1", ["--dimension", 3]),
        ("\n\n".join(json.dumps({"x": list(x), "y": y}) for x, y in zip(X, Y, strict=True)), []),
        ("1,0,2,1\n0,3,0,0\n0,0,0,0\n4,5,6,1\n0,1,1,0", ["--columns", "a,b,c,y", "--dimension", 3]),
    ],
    ids=["dense", "by columns", "csr", "libsvm", "ndjson", "csv"],
)
def test_each_format_is_recognised_and_can_be_resumed(cli, body, options, piped, monkeypatch):
    monkeypatch.setattr(npz_rows, "PIECE_BYTES", 50)
    cli.create(algorithm="logistic", labels=[0, 1], features={"dimension": 3})
    cli.post("/update", x=X[0].tolist(), y=Y[0])
    path = "-" if piped else cli.file(body)
    cli.counter(path, *options, "--skip", 1, "--batch-rows", 3, piped=body)
    assert cli.get("/model") == model_of_single_calls(cli, X.tolist(), Y)


@pytest.mark.parametrize(
    ("body", "options", "expected"),
    [
        ("a,y\n1,spam\n2,ham\n", [], {"algorithm": "auto_classifier", "labels": ["ham", "spam"]}),
        ("a,y\n1,10\n2,9\n", ["--algorithm", "svm"], {"labels": [9, 10]}),
        ("a,y\n1,0\n", ["--algorithm", "svm"], {"labels": [0, 1]}),
        ("arm,reward,a\nb,1,1\n", ["--algorithm", "linucb", "--arms", "b,7"], {"arms": ["b", 7]}),
        ("arm,reward\nred,1\nblue,0\n", ["--algorithm", "ucb1"], {"arms": ["blue", "red"]}),
        ("arm,reward\n1,1\n", ["--algorithm", "ucb1", "--arms", 3], {"arms": [0, 1, 2]}),
        ("a,b,y\n1,0,1\n0,1,0\n", ["--algorithm", "winnow"], {"labels": [0, 1]}),
        ("a,b,y\nno,yes,no\nno,no,yes\n", ["--algorithm", "weighted_majority"], {}),
        (
            "a,y\n1,0.5\n",
            ["--algorithm", "ridge", "--params", '{"l2": 2}', "--seed", 0],
            {"seed": 0},
        ),
        ("a,b\n1,0\n", ["--algorithm", "gradient_descent", "--params", SIMPLEX], {}),
        ("a,b\n1,0\n", ["--algorithm", "hedge", "--map", "losses:*"], {}),
        ("x,y\n0,1\n", ["--algorithm", "halving", "--params", '{"hypotheses": [[0], [1]]}'], {}),
    ],
)
@pytest.mark.slow
def test_the_session_is_made_to_fit_and_then_reused(cli, body, options, expected):
    rounds = body.count("\n") - 1
    assert cli.counter(cli.file(body), *options)["rounds"] == rounds
    assert cli.counter(cli.file(body), *options)["rounds"] == 2 * rounds
    assert cli.get().items() >= expected.items()


@pytest.mark.parametrize(
    ("body", "options", "message"),
    [
        (numbered_rows(9) + "oops,1\n", [], "or use --categories a"),
        (numbered_rows(9) + "1e31,1\n", [], "Line 11: x["),
        (numbered_rows(9) + "1,\n", [], "Line 11: y is missing"),
        (numbered_rows(9) + "1,2\n", ["--labels", "0,1"], "Line 11: y is the unknown label 2"),
        (numbered_rows(9) + "1,2\n", ["--algorithm", "svm"], "the file has 3"),
        (numbered_rows(9) + "3,0\n", ["--map", "id:a"], "Line 11: id"),
        ("a,y\n1,ham\n1,spam\n1,Ham\n", [], "Line 4: the labels"),
        ("arm,reward\n0,1\n1,0\n0,7\n", ["--algorithm", "ucb1"], "Line 4: reward is 7"),
        ('{"x":[1],"y":0}\n' * 2 + '{"x":[1,2],"y":1}', [], "Line 3: x has length 2"),
        (npz(x=np.array([[1], [2], [3], [np.nan]]), y=Y[:4]), [], "Row 3 "),
        (npz(x=X, y=[0, 1, 0, 1, 0.5]), LOGISTIC, "Row 4 "),
        (npz(y=Y, **CSR | {"indptr": [0, 2, 3, 3, 6, 7]}), [], "indptr"),
        (npz(x=X, y=Y)[:-9], [], "cannot be read"),
        (gzip.compress(numbered_rows(9).encode())[:-9], [], "cut short"),
        ("", [], "no rounds"),
        ("a,y\n", ["--labels", "0,1"], "no rounds"),
        ("a,b\n1,0\n", [], "--target COLUMN"),
        ("a,y\n1,0\n", ["--text", "b"], 'no feature column "b"'),
        ("a,y\n1,0\n", ["--algorithm", "nope"], "choose one of"),
        ("a,y\n1,0\n", [*LOGISTIC, "--map", "arm:a"], "need a bandit"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_a_bad_file_leaves_no_trace(cli, body, options, message):
    printed = cli.refusal(cli.file(body), "--batch-rows", 2, *options)
    assert message in printed
    assert "Nothing was learned" in printed
    assert cli.get()["code"] == "unknown_session"


def test_bad_arguments(cli):
    assert "--params is not valid JSON" in cli.refusal("-", "--params", "{")
    assert "not valid text" in cli.refusal("-", "--target", "\udcff")
    assert "No such file" in cli.refusal(cli.folder / "absent.csv")
    assert "directory" in cli.refusal(cli.folder)


def test_an_existing_session_keeps_its_labels_names_and_kinds(cli):
    cli.counter(cli.file("age,y\n1,0\n2,1\n"), *LOGISTIC)
    assert "Line 3: y is the unknown label 2" in cli.refusal(
        cli.file("age,y\n1,0\n1,2\n"), "--batch-rows", 1
    )
    assert 'Line 4: "old"' in cli.refusal(cli.file("Title\n\nage,y\nold,0\n"))
    assert "algorithm" in cli.refusal(cli.file("age,y\n1,0\n"), "--algorithm", "svm")
    assert cli.counter(cli.file("AGE,Y\n3,0\n"))["rounds"] == 3
    assert list(cli.get("/model")["weights"]) == ["age"]


def test_an_open_session_takes_new_classes(cli):
    cli.create(algorithm="logistic")
    cli.counter(cli.file("a,y\n1,cat\n2,dog\n"))
    cli.counter(cli.file("a,y\n1,eel\n"))
    assert cli.get()["labels"] == ["cat", "dog", "eel"]


def test_a_file_of_late_labels_settles_open_rounds(cli):
    cli.create(algorithm="perceptron")
    cli.post("/predict/batch", x=[[1], [2], [3]], id=["01", "02", "03"])
    printed = cli.refusal(cli.file("id,y\n02,1\n01,-1\n\n99,1\n"), "--batch-rows", 2)
    assert "Line 5: No open round" in printed
    assert "learned 2 rounds" in printed
    assert cli.get()["counter"]["pending"] == 1


@pytest.mark.parametrize("rows", [1, 5000])
def test_a_repeated_id_counts_once(cli, rows):
    path = cli.file("id,a,y\nr1,1,0\nr2,2,1\nr1,1,0\n")
    options = ["--map", "id:id", "--batch-rows", rows]
    assert "learned 2 rounds (1 more had ids already used" in cli.run(path, *options).stdout
    assert "learned 0 rounds (3 more" in cli.run(path, *options).stdout
    assert cli.counter(path, *options)["rounds"] == 2


def test_a_server_that_stops_answering_leaves_one_request_in_doubt(cli, monkeypatch):
    handle = httpx.HTTPTransport.handle_request

    def fail_from_the_fifth_row(transport, request):
        if np.array([4.0, 5.0]).tobytes() in request.content:
            raise httpx.ReadError("connection reset")
        return handle(transport, request)

    monkeypatch.setattr(httpx.HTTPTransport, "handle_request", fail_from_the_fifth_row)
    monkeypatch.setattr("regretless_client._exchange.RETRY_SECONDS", 0)
    printed = cli.refusal(cli.file(numbered_rows(9)), "--batch-rows", 2)
    assert "learned 4 rounds, and perhaps the 2" in printed
    assert "--skip 4 or --skip 6" in printed


def test_a_long_pipe_says_how_far_it_got(cli, monkeypatch):
    monkeypatch.setattr(source, "HEAD_BYTES", 16)  # four rows
    printed = cli.refusal("-", "--batch-rows", 2, piped=numbered_rows(9) + "oops,1\n")
    assert 'Line 11: "oops"' in printed
    assert "learned 8 rounds. To go on from there, use --skip 8." in printed
    assert cli.get()["counter"]["rounds"] == 8
    assert cli.counter("-", "--skip", 8, piped=numbered_rows(10))["rounds"] == 10


def test_a_lost_reply_counts_once(cli, monkeypatch):
    handle = httpx.HTTPTransport.handle_request
    lost = set()

    def lose_each_first_reply(transport, request):
        response = handle(transport, request)
        if request.method == "POST" and request.content not in lost:
            lost.add(request.content)
            response.close()
            raise httpx.ReadError("connection reset")
        return response

    monkeypatch.setattr(httpx.HTTPTransport, "handle_request", lose_each_first_reply)
    assert cli.counter(cli.file(numbered_rows(6)), "--batch-rows", 2)["rounds"] == 6
    assert len(lost) == 3


def test_a_files_text_cannot_control_the_terminal(cli):
    name = "\x1b[2J\x9b\u202e"
    good = cli.run(cli.file(f"{name},y\n1,{name}\n2,b\n")).output
    bad = cli.refusal(cli.file(f"{name},y\n1,b\n2,b\n{name},b\n"))
    for printed in (good, bad):
        assert "[2J" in printed
        assert printed.replace("\n", "").isprintable()


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
@pytest.mark.slow
def test_a_live_pipe_is_learned_as_it_arrives(cli):
    program = (
        f"import signal, {origin.__name__} as origin; origin._FIRST_WAIT_SECONDS = 0.1;"
        "signal.signal(signal.SIGINT, signal.default_int_handler);"
        "from regretless.cli.stream import stream; stream()"
    )
    command = [sys.executable, "-c", program, *cli.arguments("-")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        for rounds, lines in enumerate([b"a,y\n1,cat\n", b"2,dog\n"], 1):
            process.stdin.write(lines)
            process.stdin.flush()
            give_up = time.monotonic() + 60
            while cli.get().get("counter", {}).get("rounds") != rounds:
                assert process.poll() is None
                assert time.monotonic() < give_up
                time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
        assert b"Interrupted. The session learned 2 rounds." in process.stderr.read()


def test_the_next_piece_is_made_while_the_last_is_in_use():
    made = [threading.Event() for _ in range(2)]

    def pieces():
        for number, event in enumerate(made):
            event.set()
            yield number
        raise ValueError("the third is bad")

    ahead = source.read_ahead(pieces())
    assert next(ahead) == 0
    assert made[1].wait(30)
    assert next(ahead) == 1
    with pytest.raises(ValueError, match="third"):
        next(ahead)


def test_a_clash_with_what_the_session_has_met_is_found_before_anything_is_sent(cli):
    cli.counter(cli.file("age,code,y\n1,x,0\n2,z,1\n"))
    assert cli.get("/columns")["columns"] == {"age": "number", "code": "category"}
    printed = cli.refusal(cli.file("age,y\n,0\n,1\nold,0\n"), "--batch-rows", 1)
    assert "Nothing was learned" in printed
    cli.counter(cli.file("code,y\n1.50,0\n"))
    assert cli.get("/rounds")["rounds"][-1]["x"] == {"code": "1.50"}
