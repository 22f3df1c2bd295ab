from django.urls import path
from oauth2_provider.views import OAuthServerMetadataView, RevokeTokenView

from mcpcenter.signin.oauth import views

app_name = "oauth2_provider"  # The toolkit finds its addresses by these names.
urlpatterns = [
    path(".well-known/oauth-authorization-server", OAuthServerMetadataView.as_view(), name="oauth-server-metadata"),
    path(".well-known/oauth-protected-resource", views.ResourceMetadata.as_view()),
    path(".well-known/oauth-protected-resource/<path:path>", views.ResourceMetadata.as_view()),
    path("oauth/authorize/", views.without_nul(views.Consent.as_view()), name="authorize"),
    path("oauth/token/", views.without_nul(views.token), name="token"),
    path("oauth/revoke/", views.without_nul(RevokeTokenView.as_view()), name="revoke-token"),
    path("oauth/register/", views.register, name="dcr-register"),
    path("oauth/register/<str:client_id>/", views.no_page, name="dcr-register-management"),
]
