"""This module routes the sign-in pages, which lie under /accounts/."""

from allauth.account import views as allauth
from allauth.mfa.base.views import ReauthenticateView
from allauth.socialaccount.providers.dingtalk import views as dingtalk
from allauth.socialaccount.providers.feishu import views as feishu
from allauth.socialaccount.providers.openid_connect import views as oidc
from django.contrib.auth.decorators import login_required
from django.urls import path
from django.views.generic import RedirectView

from mcpcenter.models import Provider
from mcpcenter.signin import second_factor
from mcpcenter.signin.links import use_link
from mcpcenter.signin.provider_adapter import guard_provider_view, start_provider_sign_in

login = allauth.LoginView.as_view(extra_context={"providers": Provider.objects.all})
confirm_by_code = ReauthenticateView.as_view(template_name="account/totp.html")

# Nobody signs up uninvited, and a link takes the place of a reset by e-mail.
urlpatterns = [
    path("login/", login, name="account_login"),
    path("logout/", allauth.logout, name="account_logout"),
    path("inactive/", allauth.account_inactive, name="account_inactive"),
    path("password/", allauth.password_change, name="account_change_password"),
    # Someone who came through a provider gets no password unless an administrator gives them a link.
    path(
        "password/set/", login_required(RedirectView.as_view(pattern_name="admin:account")), name="account_set_password"
    ),
    path("confirm/", allauth.reauthenticate, name="account_reauthenticate"),
    path("link/<str:text>/", use_link, name="account_link"),
    path("totp/", second_factor.EnterCodeView.as_view(), name="mfa_authenticate"),
    path("totp/confirm/", confirm_by_code, name="mfa_reauthenticate"),
    path("totp/activate/", second_factor.ActivateView.as_view(), name="mfa_activate_totp"),
    path("totp/deactivate/", second_factor.DeactivateView.as_view(), name="mfa_deactivate_totp"),
    path("provider/", start_provider_sign_in, name="provider_login"),
    path("oidc/<slug:provider_id>/login/callback/", guard_provider_view(oidc.callback), name="openid_connect_callback"),
    path("feishu/login/callback/", guard_provider_view(feishu.oauth2_callback), name="feishu_callback"),
    path("dingtalk/login/callback/", guard_provider_view(dingtalk.oauth2_callback), name="dingtalk_callback"),
]
