"""Bedrock as an app's provider. A request's signature covers its body, so each is signed anew."""

import os
import re
from collections.abc import Mapping
from importlib.util import find_spec

from dyetrace.errors import UsageError, describe
from dyetrace.models.services import Service
from dyetrace.models.transport.endpoint import Signer

BEDROCK = Service(("AWS_ENDPOINT_URL_BEDROCK_RUNTIME",), {"AWS_BEARER_TOKEN_BEDROCK": ""})
HOW_TO_SET_UP = (
    "AWS_REGION with AWS_BEARER_TOKEN_BEDROCK, or with AWS_ACCESS_KEY_ID or AWS_PROFILE after "
    'pip install "dyetrace[aws]"'
)
_IDENTITIES = ("AWS_ACCESS_KEY_ID", "AWS_PROFILE")
_SIGNED_FOR = re.compile(r"Credential=[^/]+/\d+/([\w-]+)/bedrock/")


def usual_url() -> str:
    region = _region()
    return f"https://bedrock-runtime.{region}.amazonaws.com" if region else ""


def signer() -> Signer | None:
    """Signs as the IAM identity that the environment names, unless it has an API key."""
    has_identity = any(map(os.environ.get, _IDENTITIES))
    if BEDROCK.exported_keys() or not (has_identity and _region() and find_spec("botocore")):
        return None
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.exceptions import BotoCoreError, ClientError
    from botocore.session import Session

    session, region = Session(), _region()

    def sign(method: str, url: str, data: bytes) -> dict[str, str]:
        request = AWSRequest(method, url, data=data)
        try:
            SigV4Auth(session.get_credentials(), "bedrock", region).add_auth(request)
        except (BotoCoreError, ClientError) as error:
            raise UsageError(f"Cannot sign a request to Bedrock: {describe(error)}") from error
        return dict(request.headers)

    return sign


def stand_ins(inherited: Mapping[str, str], key: str) -> dict[str, str]:
    """An identity for an app that had only an API key, which boto3 sends over HTTPS alone."""
    if inherited.keys() & BEDROCK.key_headers and not inherited.keys() & _IDENTITIES:
        return {"AWS_ACCESS_KEY_ID": key, "AWS_SECRET_ACCESS_KEY": key}
    return {}


def other_region(authorization: str) -> str:
    """The region that an app signed for, if its data would go to another."""
    signed_for = _SIGNED_FOR.search(authorization)
    return signed_for[1] if signed_for and _region() not in ("", signed_for[1]) else ""


def _region() -> str:
    region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION") or ""
    return region if re.fullmatch(r"[a-z0-9-]+", region) else ""
