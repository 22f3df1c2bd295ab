"""Every address but the gateway's."""

from django.urls import include, path
from django.views.i18n import set_language

from mcpcenter.console.registry import site

urlpatterns = [
    path("", include("mcpcenter.api.urls")),
    path("accounts/", include("mcpcenter.signin.urls")),
    path("", include("mcpcenter.signin.oauth.urls")),
    path("language/", set_language, name="set_language"),
    path("", site.urls),
]
