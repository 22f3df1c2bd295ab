"""This module puts the Unfold texts that the console shows into our catalog, because Unfold ships no translations."""

from django.utils.translation import gettext_noop as _

UNFOLD_TEXTS = [
    *(_("Light"), _("Dark"), _("System"), _("True"), _("False"), _("Date"), _("Go back"), _("Click to cancel")),
    *(_("Select value"), _("Type to search"), _("This item will be deleted."), _("No results found")),
]
