"""An OpenID provider on loopback, whose replies a test sets to imitate a vendor or a fault."""

import json
import time
from base64 import b64decode
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, unquote_plus

import jwt

from tests.support.authorities import HttpsServer

CLIENT_ID, SECRET = "cxrweb", "hush+hush%41/="
ACCESS_TOKEN = "an-opaque-access-token"


class MockProvider(HttpsServer):
    def __init__(self, authority):
        super().__init__(Handler, authority)
        self.own_authority = authority
        self.reset()

    def reset(self):
        self.authority = self.own_authority
        self.claims, self.access_claims = {}, None
        self.client_method = "post"
        self.replies = {}  # Maps a path to the status and body that replace its usual response.

    def discovery(self):
        return {
            "issuer": self.url,
            "jwks_uri": f"{self.url}/keys",
            **{f"{name}_endpoint": f"{self.url}/{name}" for name in ("authorization", "token", "userinfo")},
            "token_endpoint_auth_methods_supported": ["client_secret_post", "client_secret_basic"],
        }

    def tokens(self):
        common = {"iss": self.url, "aud": CLIENT_ID, "exp": time.time() + 3600, "sub": self.claims["sub"]}
        access_token = jwt.encode(common | self.access_claims, "k" * 32) if self.access_claims else None
        return {
            "id_token": jwt.encode(common | self.claims, "k" * 32),
            "access_token": access_token or ACCESS_TOKEN,
        }


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        is_userinfo = self.path == "/userinfo"
        self.reply(200, {"sub": self.server.claims["sub"]} if is_userinfo else self.server.discovery())

    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        basic = b64decode(self.headers.get("Authorization", "").removeprefix("Basic ")).decode().split(":")
        presented = {
            "post": [form.get("client_id"), form.get("client_secret")],
            "basic": [unquote_plus(part) for part in basic],
            "basic without decoding": basic,
        }
        if presented.get(self.server.client_method) == [CLIENT_ID, SECRET]:
            self.reply(200, self.server.tokens())
        else:
            self.reply(401, {"error": "invalid_client", "error_description": f"AADSTS7000215: {SECRET}"})

    def reply(self, status, body):
        status, body = self.server.replies.get(self.path, (status, body))
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass
