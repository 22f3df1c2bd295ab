"""This module routes every URL but the gateway's, whose requests never reach Django."""

from django.urls import include, path

from mcpcenter.console.admin_registry import site
from mcpcenter.console.pages.my_account import switch_language

urlpatterns = [
    path("", include("mcpcenter.api.urls")),
    path("accounts/", include("mcpcenter.signin.urls")),
    path("", include("mcpcenter.signin.oauth.urls")),
    path("language/", switch_language, name="set_language"),
    path("", site.urls),
]
