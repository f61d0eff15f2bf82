"""A stand-in for a schema registry's HTTP API on loopback, and records written by Confluent's serializers.

It follows rest/resources/ and `getSchemaKeyUsingContexts` in confluentinc/schema-registry. As up to version 7.7, only
a look-up by id heeds `format`.
"""

import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

from confluent_kafka.schema_registry import (
    SchemaRegistryClient,
    header_schema_id_serializer,
    topic_subject_name_strategy,
)
from confluent_kafka.serialization import MessageField, SerializationContext

from tests.support.registry_proto_text import as_source

NO_SUCH_PATH = 404, {"error_code": 404, "message": "HTTP 404 Not Found"}
NO_SUCH_SUBJECT = 404, {"error_code": 40401, "message": "Subject not found"}
NO_SUCH_SCHEMA = 404, {"error_code": 40403, "message": "Schema not found"}


def context_of(subject):
    """Such as ":.eu:", or "" for the default context."""
    return subject[: subject.index(":", 1) + 1] if subject.startswith(":.") else ""


class StandIn:
    def __init__(self):
        self.schemas = {"": []}  # Each context numbers its own.
        self.subjects, self.requests = {}, []
        self.token = {"access_token": "granted", "token_type": "Bearer", "expires_in": 3600}
        self.answer = None  # A status and a body to give to every request.
        self.login = None  # The Authorization header to insist on.
        self.hidden = set()  # Ids that this replica has yet to hear of.
        self.has_guids = True
        self.answering = threading.Event()
        self.answering.set()
        self.port = 0
        self.start()

    def start(self, tls=None):
        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        self._server.registry, self.port = self, self._server.server_port
        self._server.handle_error = lambda *_: None
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def stop(self):
        self.answering.set()
        self._server.shutdown()
        self._server.server_close()

    def register(self, subject, schema):
        schema = {key: schema[key] for key in ("schema", "schemaType", "references") if schema.get(key)}
        schemas = self.schemas.setdefault(context_of(subject), [])
        if schema not in schemas:
            schemas.append(schema)
        id, versions = schemas.index(schema) + 1, self.subjects.setdefault(subject, [])
        if id not in versions:
            versions.append(id)
        return schema | {
            "id": id,
            "guid": str(uuid.UUID(int=id)),
            "subject": subject,
            "version": versions.index(id) + 1,
        }

    def respond(self, method, target, authorization, body):
        self.requests.append((target, authorization))
        self.answering.wait()
        url = urlsplit(target)
        if self.answer:
            return self.answer
        if url.path == "/token":
            return 200, self.token
        if self.login and authorization != self.login:
            return 401, {"error_code": 401, "message": f"Refused {authorization}"}
        query = dict(parse_qsl(url.query))
        match method, *map(unquote, url.path.split("/")[1:]):
            case "POST", "subjects", subject, *_:
                return 200, self.register(subject, json.loads(body))
            case "GET", "schemas", "types":
                return 200, ["JSON", "PROTOBUF", "AVRO"]
            case "GET", "schemas", "ids", id if int(id) < 2**31:
                return self.by_id(int(id), query)
            case "GET", "schemas", "guids", guid if self.has_guids:
                return self.by_id(uuid.UUID(guid).int, query)
            case "GET", "subjects":
                return 200, self.listed_subjects()
            case "GET", "subjects", subject, "versions", version:
                return self.by_version(subject, version)
        return NO_SUCH_PATH

    def listed_subjects(self):
        return list(self.subjects)

    def find_id(self, id, subject):
        """The first context in which the subject has the id, or else the default one. Also the subject's full name."""
        for context in self.schemas:
            if id in self.subjects.get(context + subject, ()):
                return context, context + subject
        return "", None

    def by_id(self, id, query):
        context, subject = self.find_id(id, query.get("subject", ""))
        if id in self.hidden or not 1 <= id <= len(self.schemas[context]):
            return NO_SUCH_SCHEMA
        answer = self._shown(context, id, query.get("format"))
        if subject:
            answer["subject"] = subject
        if query.get("fetchMaxId") == "true":
            answer["maxId"] = len(self.schemas[context])
        return 200, answer

    def by_version(self, subject, version):
        if subject not in self.subjects:
            return NO_SUCH_SUBJECT
        ids = self.subjects[subject]
        version = len(ids) if version == "latest" else int(version)
        id = ids[version - 1]
        return 200, self._shown(context_of(subject), id) | {"id": id, "subject": subject, "version": version}

    def _shown(self, context, id, format=None):
        schema = dict(self.schemas[context][id - 1])
        if schema.get("schemaType") == "PROTOBUF" and ";" not in schema["schema"]:
            show = self.serialized if format == "serialized" else self.source
            schema["schema"] = show(schema["schema"])
        return schema

    def serialized(self, registered):
        return registered

    def source(self, serialized):
        return as_source(serialized)

    def writer(self, serializer, schema, header=False, topic="impressions"):
        return writer(self.url, serializer, schema, header, topic)


def writer(url, serializer, schema, header=False, topic="impressions"):
    """A function from an event to its value and headers."""
    conf = {"subject.name.strategy": topic_subject_name_strategy}
    if header:
        conf["schema.id.serializer"] = header_schema_id_serializer
    client = SchemaRegistryClient({"url": url})
    name = {"ProtobufSerializer": "msg_type"}.get(serializer.__name__, "schema_str")
    serialize = serializer(**{name: schema}, schema_registry_client=client, conf=conf)

    def write(event):
        context = SerializationContext(topic, MessageField.VALUE, [])
        return serialize(event, context), context.headers

    return write


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, answer = self.server.registry.respond(self.command, self.path, self.headers["Authorization"], body)
        content = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_GET

    def log_message(self, *_):
        pass
