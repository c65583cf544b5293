"""Small HTTP servers in this process, in place of those that the monitor calls."""

import json
import ssl
import threading
import time
import uuid
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

from joserfc import jwt
from joserfc.jwk import ECKey


def basic(login):
    return "Basic " + b64encode(login.encode()).decode()


class StandIn:
    """`requests` lists the paths asked for. While `failure` is set, it is every answer's status."""

    def __init__(self, pem=None):
        self.requests, self.failure = [], None
        own = self

        class Handler(BaseHTTPRequestHandler):
            def respond(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
                own.requests.append(self.path)
                url = urlsplit(self.path)
                path, query = [*map(unquote, url.path.split("/")[1:])], dict(parse_qsl(url.query))
                status, answer = own.failure, {"message": "failing"}
                if not status:
                    status, answer = own.answer(path, query, self.headers["Authorization"], body)
                self.send_response(status)
                self.end_headers()
                self.wfile.write(json.dumps(answer).encode())

            do_GET = do_POST = respond

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if pem:
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(pem["both"])
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if pem else 'http'}://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self._server.shutdown()
        self._server.server_close()


class SchemaRegistry(StandIn):
    """The part of Confluent's API that serializers and deserializers use."""

    def __init__(self, authorization=None, pem=None):
        super().__init__(pem)
        self.authorization, self.schemas, self.subjects = authorization, [], {}

    def register(self, subject, schema, kind="AVRO", references=(), serialized=None):
        """`serialized` is the answer to `format=serialized`: a schema, or a status to fail with."""
        entry = {"schema": schema if isinstance(schema, str) else json.dumps(schema)}
        entry |= {"references": list(references), "serialized": serialized}
        entry |= {} if kind == "AVRO" else {"schemaType": kind}
        known = next((each for each in self.schemas if entry.items() <= each.items()), None)
        if not known:
            known = entry | {"id": len(self.schemas) + 1, "guid": str(uuid.uuid4())}
            self.schemas.append(known)
        versions = self.subjects.setdefault(subject, [])
        versions += [] if known in versions else [known]
        return known | {"subject": subject, "version": versions.index(known) + 1}

    def answer(self, path, query, authorization, body):
        if authorization != self.authorization:
            return 401, {"error_code": 401, "message": "Unauthorized"}
        match path:
            case ["schemas", "types"]:
                return 200, ["JSON", "PROTOBUF", "AVRO"]
            case ["schemas", "ids" | "guids" as key, name]:
                found = [each for each in self.schemas if str(each[key[:-1]]) == name]
            case ["subjects", subject, "versions", version]:
                found = self.subjects.get(subject, [])[int(version) - 1 :]
            case ["subjects", subject, *_] if body:
                sent = json.loads(body)
                kind, references = sent.get("schemaType", "AVRO"), sent.get("references") or ()
                found = [self.register(subject, sent["schema"], kind, references)]
            case _:
                return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}
        if not found:
            return 404, {"error_code": 40403, "message": "Schema not found"}
        entry = dict(found[0])
        if (serialized := entry.pop("serialized")) and query.get("format") == "serialized":
            if isinstance(serialized, int):
                return serialized, {"error_code": serialized}
            entry["schema"] = serialized
        return 200, entry


class IdentityProvider(StandIn):
    """Grants signed JWTs for client credentials, and serves its public key at `/jwks`."""

    def __init__(self, login, lifetime, pem=None):
        super().__init__(pem)
        self.login, self.lifetime, self.granted = login, lifetime, []
        self._key = ECKey.generate_key("P-256", {"kid": "1", "use": "sig"})

    def answer(self, path, query, authorization, body):
        if path == ["jwks"]:
            return 200, {"keys": [self._key.as_dict(private=False)]}
        form = dict(parse_qsl(body))
        if authorization != basic(self.login) or form.get("grant_type") != "client_credentials":
            return 401, {"error": "invalid_client", "error_description": authorization}
        now = int(time.time())
        claims = {"sub": "monitor", "iat": now, "exp": now + self.lifetime + 1}
        claims |= {"aud": form.get("audience", "nobody"), "scope": form.get("scope", "")}
        self.granted.append(jwt.encode({"alg": "ES256", "kid": "1"}, claims, self._key))
        return 200, {"access_token": self.granted[-1], "expires_in": self.lifetime}


class Receiver(StandIn):
    """Takes any notification or webhook. `posts` has the JSON of each."""

    def __init__(self):
        super().__init__()
        self.posts = []

    @property
    def notify_url(self):
        return self.url.replace("http", "json")

    def answer(self, path, query, authorization, body):
        self.posts.append(json.loads(body))
        return 200, {}
