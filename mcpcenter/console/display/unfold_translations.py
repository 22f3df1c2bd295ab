"""Unfold ships no translations, so those of its words that the console shows are in our catalog."""

from django.utils.translation import gettext_noop as _

WORDS = [
    *(_("Light"), _("Dark"), _("System"), _("True"), _("False"), _("Date"), _("Go back"), _("Click to cancel")),
    *(_("Select value"), _("Type to search"), _("This item will be deleted."), _("No results found")),
]
