from allauth.account import views as allauth
from django.urls import path

from mcpcenter.signin.links import use_link

# Nobody signs up uninvited, and a link takes the place of a reset by e-mail.
urlpatterns = [
    path("login/", allauth.login, name="account_login"),
    path("logout/", allauth.logout, name="account_logout"),
    path("inactive/", allauth.account_inactive, name="account_inactive"),
    path("password/", allauth.password_change, name="account_change_password"),
    path("password/set/", allauth.password_set, name="account_set_password"),
    path("link/<str:text>/", use_link, name="account_link"),
]
