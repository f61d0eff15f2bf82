"""Builds a server's OpenAPI 3.1 document from its operations and their types, which are msgspec's or pydantic's."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any, Literal, NamedTuple

import msgspec
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from consumer.web.http.errors import Error

DOCUMENT_PATH = "/openapi.json"
REFERENCE = "#/components/schemas/{name}"

Json = dict[str, Any]


class Parameter(NamedTuple):
    name: str
    where: Literal["path", "query", "header"]
    type: Any
    description: str


@dataclass(frozen=True)
class Operation:
    name: str  # What a generated client calls it.
    method: str
    path: str  # Such as /v1/campaigns/{name}.
    summary: str
    answers: Mapping[int, Any]  # The type of each success's body by its status, or None where it has no body.
    errors: Mapping[int, str] = field(default_factory=dict)  # When each status is given. Its body is an `Error`.
    body: Any = None  # The type of the request's body, if it has one.
    parameters: Sequence[Parameter] = ()
    needs_token: bool = False

    def types(self) -> Iterator[Any]:
        given = [self.body, *self.answers.values(), *(parameter.type for parameter in self.parameters)]
        return (each for each in given if each is not None)


def document(title: str, description: str, operations: Sequence[Operation]) -> Json:
    types = [Error, *(each for operation in operations for each in operation.types())]
    schemas, components = _schemas_of(types)
    paths: dict[str, Json] = {}
    for operation in operations:
        paths.setdefault(operation.path, {})[operation.method.lower()] = _describe(operation, schemas)
    return {
        "openapi": "3.1.0",
        "info": {"title": title, "description": description, "version": "1"},
        "paths": paths,
        "components": {"schemas": components, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
    }


def _schemas_of(types: list[Any]) -> tuple[dict[int, Json], dict[str, Json]]:
    """Each type's schema by its `id`, and the named schemas that they refer to.

    msgspec describes everything but pydantic's models, which may also stand within its own types.
    """
    models: list[type[BaseModel]] = []

    def refer_to(model: type) -> Json:
        if not issubclass(model, BaseModel):
            raise NotImplementedError
        models.append(model)
        return {"$ref": REFERENCE.format(name=model.__name__)}

    schemas, components = msgspec.json.schema_components(types, schema_hook=refer_to, ref_template=REFERENCE)
    _, of_models = models_json_schema(
        [(model, "validation") for model in models], ref_template=REFERENCE.format(name="{model}")
    )
    return dict(zip(map(id, types), schemas, strict=True)), components | of_models.get("$defs", {})


def _describe(operation: Operation, schemas: dict[int, Json]) -> Json:
    def content(body: Any) -> Json:
        return {} if body is None else {"content": {"application/json": {"schema": schemas[id(body)]}}}

    responses = {}
    for status, body in operation.answers.items():
        responses[str(status)] = {"description": HTTPStatus(status).phrase, **content(body)}
    for status, when in sorted(operation.errors.items()):
        responses[str(status)] = {"description": when, **content(Error)}

    described: Json = {"operationId": operation.name, "summary": operation.summary, "responses": responses}
    if operation.body is not None:
        described["requestBody"] = {"required": True, **content(operation.body)}
    if operation.parameters:
        described["parameters"] = [
            {
                "name": parameter.name,
                "in": parameter.where,
                "required": parameter.where == "path",
                "description": parameter.description,
                "schema": schemas[id(parameter.type)],
            }
            for parameter in operation.parameters
        ]
    if operation.needs_token:
        described["security"] = [{"token": []}]
    return described
