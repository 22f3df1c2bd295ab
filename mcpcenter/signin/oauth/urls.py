"""This module routes the authorization server's endpoints and its metadata."""

from django.urls import path
from oauth2_provider.views import OAuthServerMetadataView, RevokeTokenView

from mcpcenter.signin.oauth import views

app_name = "oauth2_provider"  # The toolkit finds its addresses by these names.
urlpatterns = [
    path(".well-known/oauth-authorization-server", OAuthServerMetadataView.as_view(), name="oauth-server-metadata"),
    path(".well-known/oauth-protected-resource", views.ResourceMetadataView.as_view()),
    path(".well-known/oauth-protected-resource/<path:path>", views.ResourceMetadataView.as_view()),
    path("oauth/authorize/", views.reject_nul_characters(views.ConsentView.as_view()), name="authorize"),
    path("oauth/token/", views.reject_nul_characters(views.issue_token), name="token"),
    path("oauth/revoke/", views.reject_nul_characters(RevokeTokenView.as_view()), name="revoke-token"),
    path("oauth/register/", views.register_client, name="dcr-register"),
    path("oauth/register/<str:client_id>/", views.raise_not_found, name="dcr-register-management"),
]
