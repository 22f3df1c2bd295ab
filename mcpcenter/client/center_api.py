"""Builds the clients for the center's API and gateway, and gets a token for each host."""

from mcpcenter.client.account import Account
from mcpcenter.client.errors import ClientError
from mcpcenter.client.http_client import HttpClient, build_bearer_header


def build_api_client(account: Account) -> HttpClient:
    """Return a client for the part of the API that the client's own credential may use."""
    headers = build_bearer_header(account.credential) if account.credential else {}
    return HttpClient(f"{account.center}/api/v1/client/", headers, account.ca_file)


def build_gateway_client(account: Account, host_name: str, path: str) -> HttpClient:
    """Return a client for one of the center's MCP addresses, with the token of the named host."""
    token = ensure_host_token(account, host_name)
    return HttpClient(account.center + path, build_bearer_header(token), account.ca_file)


def is_token_valid(account: Account, token: str) -> bool:
    """Ask the center whether it still accepts a host's token."""
    try:
        HttpClient(account.center, build_bearer_header(token), account.ca_file).request("/v0.1/servers?limit=1")
    except ClientError as error:
        if error.status != 401:
            raise
        return False
    return True


def ensure_host_token(account: Account, host_name: str) -> str:
    """Return the host's stored token if it still works, and otherwise get and store a new one."""
    if host_name not in account.tokens or not is_token_valid(account, account.tokens[host_name]):
        account.tokens[host_name] = build_api_client(account).request("tokens/", {"host": host_name})["token"]
        account.save()
    return account.tokens[host_name]
