"""Prints a descriptor as .proto source, as registries do with one that a producer registers."""

from base64 import b64decode

from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto


def as_source(serialized, marks_maps=True, labels_proto2=True):
    """A map becomes a repeated field and its entry message. The flags turn off what a registry may leave out."""
    file = FileDescriptorProto.FromString(b64decode(serialized))

    def field_line(field):
        label = ""
        if field.label == field.LABEL_REPEATED:
            label = "repeated"
        elif field.proto3_optional or (file.syntax != "proto3" and labels_proto2):
            label = "optional"
        kind = field.type_name or FieldDescriptorProto.Type.Name(field.type).removeprefix("TYPE_").lower()
        return f"{label} {kind} {field.name} = {field.number};"

    def enum_lines(enum):
        return [f"enum {enum.name} {{", *(f"{value.name} = {value.number};" for value in enum.value), "}"]

    def message_lines(message):
        lines = [f"message {message.name} {{"]
        if message.options.map_entry and marks_maps:
            lines.append("option map_entry = true;")
        lines += map(field_line, message.field)
        for nested in message.nested_type:
            lines += message_lines(nested)
        for enum in message.enum_type:
            lines += enum_lines(enum)
        return [*lines, "}"]

    lines = [f'syntax = "{file.syntax}";'] if file.syntax else []
    lines.append(f"package {file.package};")
    lines += [f'import "{name}";' for name in file.dependency]
    for enum in file.enum_type:
        lines += enum_lines(enum)
    for message in file.message_type:
        lines += message_lines(message)
    return "\n".join(lines)
