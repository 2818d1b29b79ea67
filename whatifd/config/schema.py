"""The config's JSON Schema, for editors."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from whatifd.config.root import Config


class _Untitled(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def config_schema() -> dict[str, Any]:
    return Config.model_json_schema(schema_generator=_Untitled)
