"""Amazon Bedrock: its address, which of its APIs serves a model, and signing with a role's credentials."""

import re
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from prompttest.core.errors import input_error
from prompttest.models.providers import anthropic, chat, converse
from prompttest.models.providers.dialect import Dialect
from prompttest.models.providers.environment import Environment, address_part, header_value
from prompttest.models.types import Model

ACCESS_KEY_VARIABLE = "AWS_ACCESS_KEY_ID"
_REGION_VARIABLES = ("AWS_REGION", "AWS_DEFAULT_REGION")
_TOP_LEVEL_DOMAINS = {"cn": "com.cn", "eusc": "eu"}
# ARNs, the families that AWS does not offer through Chat Completions, and Claude up to 4.6.
_CONVERSE_ONLY = re.compile(
    r"^arn:|\b(amazon|ai21|cohere|meta)\.|anthropic\.claude.*(-v\d+(:\w+)*|-4-6)$",
)


def default_address(env: Environment) -> str | None:
    region = address_part(env, *_REGION_VARIABLES)
    if not region:
        return None
    ending = _TOP_LEVEL_DOMAINS.get(region.partition("-")[0], "com")
    return f"https://bedrock-runtime.{region}.amazonaws.{ending}/openai/v1"


def dialect_for(model: Model) -> Dialect:
    """Chooses the API for a call with a Bedrock API key."""
    if _CONVERSE_ONLY.search(model.name):
        return converse.DIALECT
    if "anthropic." in model.name:
        return anthropic.DIALECT
    return chat.DIALECT


@dataclass(frozen=True)
class Signer:
    """Signs requests with Signature Version 4. It asks no file and no service for credentials."""

    region: str
    access_key: str = field(repr=False)
    secret_key: str = field(repr=False)
    session_token: str = field(repr=False)

    def headers(self, url: str, body: bytes) -> dict[str, str]:
        """Returns the headers that sign one POST. They last a few minutes, so sign each attempt anew."""
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest
        from botocore.credentials import Credentials

        is_mantle = urlsplit(url).netloc.startswith("bedrock-mantle.")
        service = "bedrock-mantle" if is_mantle else "bedrock"
        credentials = Credentials(self.access_key, self.secret_key, self.session_token or None)
        request = AWSRequest("POST", url, data=body)
        SigV4Auth(credentials, service, self.region).add_auth(request)
        return dict(request.headers.items())


def read_signer(env: Environment) -> Signer | None:
    """Reads the credentials that a role leaves in the environment. Raises InputError if some are missing."""
    access_key = header_value(env, ACCESS_KEY_VARIABLE)
    if not access_key:
        return None
    secret_key = header_value(env, "AWS_SECRET_ACCESS_KEY")
    if not secret_key:
        raise input_error(f"{ACCESS_KEY_VARIABLE} has no secret key beside it", "set AWS_SECRET_ACCESS_KEY")
    region = address_part(env, *_REGION_VARIABLES)
    if not region:
        raise input_error("a signed call to Bedrock needs a region", "set AWS_REGION in the environment")
    return Signer(region, access_key, secret_key, header_value(env, "AWS_SESSION_TOKEN"))
