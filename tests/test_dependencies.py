"""Checks that every imported package is declared, and that the private names in use still exist."""

import ast
import sys
import tomllib
from importlib.metadata import packages_distributions

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support import source_scan
from tests.support.source_scan import PRODUCT_PACKAGES, ROOT

# The product relies on these names, which their libraries may change in any release. Beside the private ones, they are
# all the members that its classes override or inherit from `source_scan.FRAGILE_LIBRARIES`.
PRIVATE_NAMES = (
    "allauth.account.adapter.DefaultAccountAdapter.authentication_failed",
    "allauth.account.adapter.DefaultAccountAdapter.get_login_stages",
    "allauth.account.adapter.DefaultAccountAdapter.get_password_change_redirect_url",
    "allauth.account.adapter.DefaultAccountAdapter.is_open_for_signup",
    "allauth.account.adapter.DefaultAccountAdapter.login",
    "allauth.account.adapter.DefaultAccountAdapter.logout",
    "allauth.account.adapter.DefaultAccountAdapter.request",
    "allauth.account.adapter.DefaultAccountAdapter.set_password",
    "allauth.account.stages.LoginStage.handle",
    "allauth.account.stages.LoginStage.key",
    "allauth.account.stages.LoginStage.login",
    "allauth.account.stages.LoginStage.request",
    "allauth.core.internal.datakit.parse_bool_safely",
    "allauth.core.internal.ratelimit",
    "allauth.core.internal.ratelimit.consume",
    "allauth.mfa.adapter.DefaultMFAAdapter.decrypt",
    "allauth.mfa.adapter.DefaultMFAAdapter.encrypt",
    "allauth.mfa.base.views.AuthenticateView.form_invalid",
    "allauth.mfa.base.views.AuthenticateView.form_valid",
    "allauth.mfa.base.views.AuthenticateView.stage",
    "allauth.mfa.totp.views.ActivateTOTPView.form_valid",
    "allauth.mfa.totp.views.ActivateTOTPView.get_success_url",
    "allauth.mfa.totp.views.ActivateTOTPView.template_name",
    "allauth.socialaccount.adapter.DefaultSocialAccountAdapter.list_apps",
    "allauth.socialaccount.adapter.DefaultSocialAccountAdapter.on_authentication_error",
    "allauth.socialaccount.adapter.DefaultSocialAccountAdapter.pre_social_login",
    "django.contrib.admin.ModelAdmin._changeform_view",
    "django.contrib.admin.ModelAdmin._delete_view",
    "django.contrib.admin.ModelAdmin._get_obj_does_not_exist_redirect",
    "django.db.models.Q.__init__._connector",
    "kombu.transport.virtual.Channel._get",
    "kombu.transport.virtual.Channel._put",
    "kombu.transport.virtual.Channel._size",
    "mcp.client._probe.negotiate_auto",
    "mcp.client.session.ClientSession._build_capabilities",
    "mcp.server.lowlevel.server.Server.get_capabilities",
    "mcp.shared._context_streams.create_context_streams",
    "mcp.shared.jsonrpc_dispatcher.JSONRPCDispatcher._allocate_id",
    "mcp.shared.jsonrpc_dispatcher.JSONRPCDispatcher._closed",
    "mcp.shared.jsonrpc_dispatcher.JSONRPCDispatcher._fan_out_closed",
    "mcp.shared.jsonrpc_dispatcher.JSONRPCDispatcher._on_notify_intercept",
    "mcp.shared.jsonrpc_dispatcher.JSONRPCDispatcher._resolve_pending",
    "mcp.shared.jsonrpc_dispatcher.JSONRPCDispatcher.notify",
    "mcp.shared.jsonrpc_dispatcher.JSONRPCDispatcher.notify._related_request_id",
    "mcp.shared.jsonrpc_dispatcher.JSONRPCDispatcher.send_raw_request",
    "mcp.shared.jsonrpc_dispatcher.JSONRPCDispatcher.send_raw_request._related_request_id",
    "uvicorn.Server.force_exit",
    "uvicorn.Server.server_state",
    "uvicorn.Server.servers",
    "uvicorn.Server.shutdown",
)
# The scan cannot see these, since they have no underscore and are not used through `self`.
UNDOCUMENTED_NAMES = (
    "mcp.server.lowlevel.server.Server.instructions",
    "mcp.server.lowlevel.server.Server.middleware",
    "uvicorn.Server.started",
    "uvicorn.server.ServerState.connections",
    "uvicorn.server.ServerState.default_headers",
    "uvicorn.server.ServerState.tasks",
)


def test_every_imported_package_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    distributions = packages_distributions()
    not_installed_by_pip = {*sys.stdlib_module_names, *PRODUCT_PACKAGES, "bench", "tests"}

    def find_undeclared(folders, requirements):
        declared = {canonicalize_name(Requirement(requirement).name) for requirement in requirements}
        undeclared = {}
        for file, nodes in source_scan.parse_files(*folders).items():
            packages = {path.partition(".")[0] for path, _ in source_scan.list_imports(nodes)}
            for package in packages - not_installed_by_pip:
                if declared.isdisjoint(map(canonicalize_name, distributions.get(package, ()))):
                    undeclared[package] = str(file)
        return undeclared

    runtime = project["dependencies"]
    assert find_undeclared(PRODUCT_PACKAGES, runtime) == {}
    assert find_undeclared(["examples"], runtime) == {}
    assert find_undeclared(["bench", "tests"], runtime + project["optional-dependencies"]["dev"]) == {}


def test_the_private_names_that_the_product_uses_still_exist():
    assert [path for path in PRIVATE_NAMES + UNDOCUMENTED_NAMES if not source_scan.exists(path)] == []


def test_the_list_of_private_names_is_exactly_what_the_product_uses():
    uses = source_scan.find_private_uses()
    unlisted = sorted(use for use in uses if not any(map(use.matches, PRIVATE_NAMES)))
    assert not unlisted, f"Use public names, or add the full paths of these to PRIVATE_NAMES: {unlisted}"
    unused = [path for path in PRIVATE_NAMES if not any(use.matches(path) for use in uses)]
    assert not unused, f"Remove these from PRIVATE_NAMES: {unused}"


@pytest.mark.parametrize(
    "path",
    [
        "mcp.client._gone",
        "mcp.client._gone.negotiate_auto",
        "mcp.client._probe.gone",
        "mcp.shared.jsonrpc_dispatcher.JSONRPCDispatcher._gone",
        "mcp.shared.jsonrpc_dispatcher.JSONRPCDispatcher.notify._gone",
    ],
)
def test_a_name_that_has_gone_is_noticed(path):
    assert not source_scan.exists(path)


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("from library._inner import thing", "library._inner.thing"),
        ("from library.internal import module; module.function()", "library.internal.module.function"),
        ("session._state_of_things", "_state_of_things"),
        ("library.Class._hook = print", "_hook"),
        ("self._inherited", "_inherited"),
        ("getattr(session, '_hidden', None)", "_hidden"),
        ("function(_option=1)", "_option"),
    ],
)
def test_a_new_use_of_a_private_name_is_noticed(source, name):
    nodes = list(ast.walk(ast.parse(source)))
    found = [*source_scan.find_private_imports(nodes), *source_scan.find_private_accesses(nodes, set())]
    assert name in dict(found)
