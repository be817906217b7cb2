"""An S3 bucket called `results`, on moto's server on loopback."""

import os
import sys
from contextlib import contextmanager

import boto3
from sweep.processes import Process, answers, free_port

SECRET = "dummy-secret-never-to-be-seen"
CREDENTIALS = {
    "AWS_ACCESS_KEY_ID": "dummy",
    "AWS_SECRET_ACCESS_KEY": SECRET,
    "AWS_EC2_METADATA_DISABLED": "true",
}


@contextmanager
def served_bucket(monkeypatch):
    """Yields the bucket, and the variables that say where it is. This process is given them."""
    port = free_port()
    endpoint = {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}", "AWS_REGION": "us-east-1"}
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in (CREDENTIALS | endpoint).items():
        monkeypatch.setenv(name, value)
    moto = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port]
    with Process(moto, os.environ) as server:
        server.until(lambda: answers(port))
        s3 = boto3.Session().resource("s3", endpoint_url=endpoint["AWS_ENDPOINT_URL"])
        yield s3.create_bucket(Bucket="results"), endpoint
