"""This module declares the audit log as a Django app."""

from django.apps import AppConfig
from django.utils.translation import gettext_lazy as _


class AuditConfig(AppConfig):
    """This names the app for Django and for the console."""

    name = "audit"
    verbose_name = _("Audit")
