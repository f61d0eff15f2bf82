"""A local broker with a listener for each way of logging in, and ACLs."""

import base64
import json
import ssl
import subprocess
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote_plus

from producer_sim.brokers.local import LocalKafka, free_ports

PASSWORD = "correct-horse"


def token(seconds=3600):
    """An unsigned JWT, which Kafka's stock OAUTHBEARER handler accepts."""
    parts = ({"alg": "none"}, {"sub": "admin", "iat": int(time.time()) - 5, "exp": int(time.time()) + seconds})
    return "".join(base64.urlsafe_b64encode(json.dumps(p).encode()).decode().rstrip("=") + "." for p in parts)


def make_certificate(folder, name, *options):
    command = f"openssl req -x509 -newkey rsa:2048 -subj /CN={name} -addext subjectAltName=IP:127.0.0.1"
    files = ["-keyout", f"{name}.key", "-out", f"{name}.pem"]
    subprocess.run([*command.split(), *files, *options], cwd=folder, check=True, capture_output=True)


@contextmanager
def token_server(folder):
    """An OAuth token endpoint over TLS. It notes each form that it is sent, and fails while `status` is set.

    As Keycloak does, it splits the login at the first colon and form-decodes both halves, unless `decodes` is false.
    """

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.forms.append(dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode())))
            login = base64.b64decode(self.headers["Authorization"].removeprefix("Basic ")).decode()
            halves = login.split(":", 1)
            if server.decodes:
                halves = [unquote_plus(half) for half in halves]
            status = server.status or (200 if tuple(halves) == server.login else 401)
            granted = {"access_token": token(server.seconds), "expires_in": server.seconds}
            self.send_response(status)
            self.end_headers()
            refused = {"error": "invalid_client", "error_description": f"{login} is wrong"}
            self.wfile.write(json.dumps(granted if status == 200 else refused).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        context.load_cert_chain(folder / "store.pem")
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.forms, server.status, server.seconds = [], None, 3600
        server.login, server.decodes = ("adbandit", PASSWORD), True
        server.url = f"https://127.0.0.1:{server.server_port}/token"
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()


def secure_kafka(folder):
    """Returns the broker, and the address of each listener."""
    # As private authorities often are, this one is made without the key usage that Python 3.13 asks for.
    make_certificate(folder, "ca", "-nodes")
    make_certificate(folder, "broker", "-nodes", "-CA", "ca.pem", "-CAkey", "ca.key")
    make_certificate(folder, "admin", "-passout", f"pass:{PASSWORD}")
    (folder / "store.pem").write_text((folder / "broker.key").read_text() + (folder / "broker.pem").read_text())
    protocols = {
        "OPEN": "PLAINTEXT",
        "TLS": "SSL",
        "MTLS": "SSL",
        "SASL": "SASL_SSL",
        "CONTROLLER": "PLAINTEXT",
    }
    ports = dict(zip(protocols, free_ports(len(protocols)), strict=True))
    addresses = {name: f"127.0.0.1:{port}" for name, port in ports.items()}
    login = "org.apache.kafka.common.security.{}LoginModule required {};".format
    properties = {
        "listeners": ",".join(f"{name}://{address}" for name, address in addresses.items()),
        "listener.security.protocol.map": ",".join(map(":".join, protocols.items())),
        "controller.quorum.voters": f"1@{addresses['CONTROLLER']}",
        "inter.broker.listener.name": "OPEN",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": folder / "store.pem",
        "listener.name.mtls.ssl.client.auth": "required",
        "listener.name.mtls.ssl.truststore.type": "PEM",
        "listener.name.mtls.ssl.truststore.location": folder / "admin.pem",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512,OAUTHBEARER",
        "listener.name.sasl.plain.sasl.jaas.config": login(
            "plain.Plain",
            " ".join(f'user_{name}="{PASSWORD}"' for name in ("admin", "limited", "server", "serve", "ui")),
        ),
        "listener.name.sasl.scram-sha-512.sasl.jaas.config": login("scram.Scram", ""),
        "listener.name.sasl.oauthbearer.sasl.jaas.config": login(
            "oauthbearer.OAuthBearer", 'unsecuredLoginStringClaim_sub="admin"'
        ),
        "listener.name.sasl.oauthbearer.connections.max.reauth.ms": 3_600_000,
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS;User:admin;User:CN=admin",
    }
    scram = ["--add-scram", f"SCRAM-SHA-512=[name=admin,password={PASSWORD}]"]
    return LocalKafka(folder, ports["OPEN"], properties, scram), addresses
