from typing import Any

from drf_spectacular.extensions import OpenApiAuthenticationExtension
from drf_spectacular.openapi import AutoSchema

ERRORS = {
    "400": "A parameter or field is not valid. Its name is the key of the message.",
    "401": "The token is missing or not valid.",
    "403": "The user's role does not allow this.",
    "404": "The resource does not exist, or the user may not see it.",
    "409": "The request conflicts with the current state. `detail` gives the reason.",
    "503": "The database or the file store is down. Nothing was saved: try again.",
}
ERRORS_OF_WRITING = {
    "413": "The upload exceeds a limit.",
    "415": "The body's content type is not one that is listed.",
}


class SchemaWithErrors(AutoSchema):
    def get_operation(self, *args: Any, **kwargs: Any) -> Any:
        operation = super().get_operation(*args, **kwargs)
        if operation:
            content = {"application/json": {"schema": {"type": "object"}}}
            for status, meaning in (ERRORS | ({} if self.method == "GET" else ERRORS_OF_WRITING)).items():
                operation["responses"].setdefault(status, {"description": meaning, "content": content})
            # Form data is accepted too, but client generators work better with one content type per body.
            body = operation.get("requestBody", {})
            if "application/json" in body.get("content", ()):
                body["content"] = {"application/json": body["content"]["application/json"]}
        return operation


class TokenScheme(OpenApiAuthenticationExtension):
    target_class = "classifier.api.tokens.ScopedTokenAuthentication"
    name = "token"
    priority = 1

    def get_security_definition(self, auto_schema: Any) -> dict[str, str]:
        description = "`Token` and a space, then a token from the Account page."
        return {"type": "apiKey", "in": "header", "name": "Authorization", "description": description}
