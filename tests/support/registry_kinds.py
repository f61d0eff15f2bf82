"""Stand-ins for other registries. Each differs from Confluent's where its source does."""

from base64 import b64decode

from tests.support.registry_proto_text import as_source
from tests.support.registry_stand_in import NO_SUCH_SCHEMA, NO_SUCH_SUBJECT, StandIn


class WithoutContexts(StandIn):
    def find_id(self, id, subject):
        return "", None


class Karapace(WithoutContexts):
    """Follows api/controller.py, api/routers/subjects.py and core/protobuf/serialization.py in Aiven-Open/karapace."""

    refusal = 403, {"message": "Forbidden"}

    def __init__(self):
        super().__init__()
        self.has_guids = False
        self.forbidden = set()  # Subjects that the login may not read.

    def source(self, serialized):
        return as_source(serialized, marks_maps=False, labels_proto2=False)

    def by_id(self, id, query):
        subjects = {subject for subject, ids in self.subjects.items() if id in ids}
        return NO_SUCH_SCHEMA if subjects <= self.forbidden else super().by_id(id, query)

    def by_version(self, subject, version):
        return self.refusal if subject in self.forbidden else super().by_version(subject, version)

    def listed_subjects(self):
        return [subject for subject in self.subjects if subject not in self.forbidden]


class NewerKarapace(Karapace):
    """It keeps `map_entry`, and answers for a forbidden subject as for a missing one (api/routers/errors.py)."""

    refusal = NO_SUCH_SUBJECT

    def source(self, serialized):
        return as_source(serialized, labels_proto2=False)


class Apicurio3(WithoutContexts):
    """Follows ccompat/rest/v7/impl/SchemaFormatService.java in Apicurio/apicurio-registry."""

    def serialized(self, registered):
        return b64decode(registered).decode(errors="replace")


class AsRegistered(WithoutContexts):
    """Gives back a descriptor where one was registered, as the real Apicurio 2 of the tests does."""

    def source(self, serialized):
        return serialized
