"""Authenticates a REST API request by its token, and records the tokens that it rejects."""

from mcpcenter.actions.people import tokens
from mcpcenter.calls.auth.host_tokens import explain_unknown_token, parse_bearer_token
from mcpcenter.calls.call import CallerRejected, Origin
from mcpcenter.calls.service import run_sync
from mcpcenter.models import Token
from mcpcenter.models.tokens import hash_token
from mcpcenter.policy.decide import find_token_error
from mcpcenter.policy.decision import Caller, ReasonCode
from mcpcenter.queries.policy_snapshot.snapshot import build_facts, get_snapshot

LAST_USE_PRECISION_SECONDS = 60


def authenticate_api_request(authorization: str, origin: Origin) -> Token:
    """Return the valid token, of any kind, in an Authorization header. Raises `CallerRejected` if there is none."""
    snapshot = get_snapshot()
    known = snapshot.tokens_by_hash.get(hash_token(parse_bearer_token(authorization)))
    if known is None:
        raise _reject(None, explain_unknown_token(authorization), origin)
    if code := find_token_error(snapshot, known, build_facts()):
        raise _reject(Caller(known.member_id, known.id, is_local=False), code, origin)
    token = Token.objects.select_related("member").get(pk=known.id)
    last_use = token.last_used_at.timestamp() if token.last_used_at else 0
    # A host token's last use says that its host has connected, which a request here does not show.
    if not token.is_host and build_facts().now - last_use > LAST_USE_PRECISION_SECONDS:
        tokens.mark_used([token.pk])
    return token


def _reject(caller: Caller | None, code: ReasonCode, origin: Origin) -> CallerRejected:
    return run_sync(lambda service: service.authenticator.reject(caller, code, origin))
