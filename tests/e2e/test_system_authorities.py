"""Tests that outgoing HTTPS trusts the system's certificate authorities, and that DICOM over TLS does not."""

import os
import subprocess
import sys
from contextlib import closing
from http.server import BaseHTTPRequestHandler

from tests.support.authorities import Authority, HttpsServer
from tests.support.servers import ROOT

# `requests` is what sends webhooks, and botocore's session is what reaches the bucket.
CLIENTS = """
import socket, ssl, sys, urllib.request
import cxrweb.settings
import requests
from botocore.awsrequest import AWSRequest
from botocore.httpsession import URLLib3Session

def by_requests(url):
    session = requests.Session()
    session.trust_env = False
    session.get(url)

def by_botocore(url):
    URLLib3Session().send(AWSRequest("GET", url).prepare())

def with_a_named_authority(url):
    context = ssl.create_default_context(cafile=sys.argv[1])
    connection = socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2])))
    context.wrap_socket(connection, server_hostname="127.0.0.1").close()

for client in (by_requests, by_botocore, with_a_named_authority):
    for url in sys.argv[2:]:
        try:
            client(url)
            print("trusted")
        except Exception as error:
            print("refused" if "CERTIFICATE_VERIFY_FAILED" in str(error) else repr(error))
"""


class NoContent(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(204)
        self.end_headers()


def test_an_authority_in_the_system_store_is_trusted_and_no_other(tmp_path_factory):
    system, other = (Authority(tmp_path_factory.mktemp("authority")) for _ in range(2))
    environment = os.environ | system.as_system_store | {"CXRWEB_S3_BUCKET": "never-used"}

    with closing(HttpsServer(NoContent, system)) as ours, closing(HttpsServer(NoContent, other)) as theirs:
        command = [sys.executable, "-c", CLIENTS, other.certificate, ours.url, theirs.url]
        outcomes = subprocess.check_output(command, cwd=ROOT, env=environment, text=True).splitlines()

    assert outcomes == ["trusted", "refused", "trusted", "refused", "refused", "trusted"]
