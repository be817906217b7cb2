"""The store on an S3 or GCS endpoint."""

import os
import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from store.buckets import SECRET, served_bucket
from store.stores import add, assert_holds, contents, opened, study
from sweep.processes import until

from robustness.errors import InputError
from robustness.store import Result, Store, compaction, load_metrics, load_trials
from robustness.store import folder as folders
from robustness.store.folder import Folder
from robustness.store.publishing import publish

pytestmark = pytest.mark.slow

PLANNED = list(study().trials())


@pytest.fixture(scope="module")
def served():
    with pytest.MonkeyPatch.context() as monkeypatch, served_bucket(monkeypatch) as served:
        yield served


def test_credentials_in_a_uri_work_and_are_never_shown_or_stored(served, monkeypatch):
    bucket, endpoint = served
    host = endpoint["AWS_ENDPOINT_URL"].removeprefix("http://")
    uri = f"s3://dummy:{SECRET}@results/study?scheme=http&endpoint_override={host}&region=us-east-1"
    monkeypatch.setattr(compaction, "_MERGE_FROM", 2)
    store, said = opened(uri), []
    for half in (PLANNED[::2], PLANNED[1::2]):
        add(store, half)
        publish(store)
    compaction.compact(store)
    assert len(store.folder.names("metrics")) == 1
    opened(uri, rerun=["a"], say=said.append)
    assert_holds(uri, PLANNED[10:])
    assert_holds(said[0].split()[-1], PLANNED[:10])
    with pytest.raises(InputError) as refusal:
        Folder(uri.replace("results", "bad bucket"))
    assert SECRET not in f"{store.folder} {said} {refusal.value}"
    assert not any(SECRET.encode() in item.get()["Body"].read() for item in bucket.objects.all())


def test_a_folder_travels_without_the_keys(served):
    assert SECRET.encode() not in pickle.dumps(Folder("s3://results/study"))


def test_ctrl_c_in_an_upload_leaves_no_empty_object(served):
    folder = Folder("s3://results/interrupted")
    real = folder._fs

    class Interrupting:
        def open_output_stream(self, *where, **options):
            stream = real.open_output_stream(*where, **options)
            os.kill(os.getpid(), signal.SIGINT)
            return stream

    folder._fs = Interrupting()
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            folder.write("table", b"whole")
    finally:
        signal.signal(signal.SIGINT, before)
    folder._fs = real
    until(lambda: folder.exists("table"))
    assert folder.read("table").to_pybytes() == b"whole"


@pytest.mark.parametrize("sizes", [(600_000, 900_000), (900_000, 600_000), (900_000, 900_000)])
def test_an_object_replaced_while_it_is_read_is_never_a_mix(served, sizes):
    folder, versions = Folder("s3://results/replaced"), [b"a" * sizes[0], b"b" * sizes[1]]
    folder.write("table", versions[0])
    real = folder._fs

    class Replacing:
        get_file_info = real.get_file_info

        def open_input_file(self, path):
            file = real.open_input_file(path)
            served[0].put_object(Key="replaced/table", Body=versions[1])
            return file

    folder._fs = Replacing()
    assert folder.read("table").to_pybytes() == versions[1]


@pytest.mark.parametrize("status", [500, 503, 429, 400])
def test_a_gcs_that_fails_is_an_os_error_after_few_tries(status, monkeypatch):
    class Failing(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(status)

        do_POST = do_DELETE = do_GET

    monkeypatch.setattr(folders, "_GCS_RETRY_SECONDS", 0.1)
    with ThreadingHTTPServer(("127.0.0.1", 0), Failing) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        options = f"scheme=http&endpoint_override=127.0.0.1:{server.server_port}"
        folder = Folder(f"gs://anonymous@results/study?{options}")
        assert folder._fs.__reduce__()[1][0]["retry_time_limit"].total_seconds() == 0.1
        uses = [folder.read, folder.names, folder.delete, lambda name: folder.write(name, b"")]
        with ThreadPoolExecutor(len(uses)) as pool:
            errors = [call.exception() for call in [pool.submit(use, "file") for use in uses]]
        server.shutdown()
    assert [type(error) for error in errors] == [OSError] * len(uses)


def test_a_store_of_format_1_is_read_and_added_to(served):
    kept, uri = Path(__file__).with_name("kept") / "format-1-unfinished", "s3://results/kept"
    for file, content in contents(kept).items():
        served[0].put_object(Key=f"kept/{file.relative_to(kept)}", Body=content)
    assert load_trials(uri).equals(load_trials(kept))
    store = Store.open(uri)
    store.add([list(store.study.trials())[-1]], [Result("diverged", divergence="y")])
    publish(store)
    assert store.published()["divergence"].to_pylist() == [None] * 4 + ["y"]
    assert load_metrics(uri).shape == load_metrics(kept).shape
