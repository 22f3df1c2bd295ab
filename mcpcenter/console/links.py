"""This module builds the console URLs that several pages link to."""

from django.conf import settings
from django.db.models import Model
from django.urls import reverse

from mcpcenter.models import Server


def get_page_url(row: Model) -> str:
    """Return the URL of the page on which a row is shown or edited."""
    return reverse(f"admin:{row._meta.app_label}_{row._meta.model_name}_change", args=[row.pk])


def get_oauth_callback_url(server: Server) -> str:
    """Return the redirect URI with which members connect their accounts for a server.

    Each server has its own, so that no authorization server can pass for another.
    """
    return settings.PUBLIC_URL + reverse("admin:account_callback", args=[server.slug])
