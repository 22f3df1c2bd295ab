"""Rules, each kind with fields of its own and a box to try a value. Limits too."""

from contextlib import suppress
from typing import Any

import msgspec
from django import forms
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.urls import path
from django.utils.html import format_html
from django.utils.translation import gettext_lazy as _
from django.views.decorators.http import require_POST
from unfold import widgets

from mcpcenter.console.admin_base.model_admin import CenterAdmin, get_actor
from mcpcenter.console.forms.fields import LinesField
from mcpcenter.models import Limit, Rule
from mcpcenter.models.rules import build_check_or_reject
from mcpcenter.models.tool_directory import load_tool_directory
from mcpcenter.policy.decision import ReasonCode
from mcpcenter.policy.rules.registry import RULE_KINDS, Setting
from mcpcenter.queries.auth.permissions import Verb, require_permission
from mcpcenter.queries.messages import format_reason
from mcpcenter.queries.policy.prefetching import prefetch_rule_tools

SETTINGS = {name: setting for kind in RULE_KINDS.values() for name, setting in kind.settings.items()}
WORDS = {
    "folders": (_("Folders"), _("Such as /srv/repo or C:\\work. A rule cannot see symlinks on the server.")),
    "dialect": (_("Dialect"), _("tsql is SQL Server.")),
    "functions": (_("More functions to allow"), _("The usual harmless ones are allowed already.")),
    "tables": (_("Only these tables"), _("Leave empty for all; * stands for any text.")),
    "max_rows": (_("Required row limit"), _("Each query must then limit its rows to this many or fewer.")),
    "hosts": (_("Hosts"), _("Such as *.example.com or example.com:8443.")),
    "values": (_("Values"), _("* stands for any text.")),
    "pattern": (_("Expression"), _("In RE2 syntax.")),
    "min": (_("At least"), ""),
    "max": (_("At most"), ""),
}


def _field(name: str, setting: Setting) -> forms.Field:
    words: dict[str, Any] = {"label": WORDS[name][0], "help_text": WORDS[name][1]}
    if setting.choices:
        choices = [(choice, choice) for choice in setting.choices]
        return forms.ChoiceField(choices=choices, required=False, widget=widgets.UnfoldAdminSelectWidget, **words)
    if setting.form == list[str]:
        return LinesField(**words)
    field, widget = {
        str: (forms.CharField, widgets.UnfoldAdminTextInputWidget),
        int: (forms.IntegerField, widgets.UnfoldAdminIntegerFieldWidget),
        float: (forms.FloatField, widgets.UnfoldAdminDecimalFieldWidget),
    }[setting.form]
    made: forms.Field = field(required=False, widget=widget, **words)
    return made


def _settings_in(cleaned: dict[str, Any], kind: str) -> dict[str, Any]:
    names = RULE_KINDS[kind].settings if kind in RULE_KINDS else ()
    return {name: cleaned[name] for name in names if cleaned.get(name) not in (None, "", [])}


def _setting_fields() -> dict[str, forms.Field]:
    return {name: _field(name, setting) for name, setting in SETTINGS.items()}


class RuleForm(forms.ModelForm[Rule]):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.initial.update(self.instance.settings)

    def clean(self) -> dict[str, Any]:
        self.instance.settings = _settings_in(self.cleaned_data, self.cleaned_data.get("kind", ""))
        return self.cleaned_data


class RuleAdmin(CenterAdmin):
    form = type("RuleForm", (RuleForm,), _setting_fields())
    previews_changes = True
    list_display = ["__str__", "role", "otherwise", "flag"]
    list_filter = [("server", admin.RelatedOnlyFieldListFilter)]
    ordering = ["server__slug", "pk"]
    change_form_after_template = "console/rule_try.html"
    conditional_fields = {
        name: " || ".join(f"kind == '{key}'" for key, kind in RULE_KINDS.items() if name in kind.settings)
        for name in SETTINGS
    } | {"approvals": "otherwise == 'hold'"}

    def get_queryset(self, request: HttpRequest) -> QuerySet[Rule]:
        return prefetch_rule_tools(super().get_queryset(request))

    def get_fields(self, request: HttpRequest, obj: Any = None) -> list[str]:
        settings = SETTINGS if self.has_change_permission(request, obj) else ["settings"]
        return ["server", "tools", "role", "argument", "kind", *settings, "if_present", "otherwise", "approvals"]

    def get_changelist_instance(self, request: HttpRequest) -> Any:
        listed = super().get_changelist_instance(request)
        directory = load_tool_directory(with_skills=False)
        for rule in listed.result_list:
            rule.flag_texts = [flag.text for flag in rule.list_flags(directory)]
        return listed

    def get_urls(self) -> list[Any]:
        view = self.admin_site.admin_view(require_POST(self._try_value))
        return [path("try/", view, name="mcpcenter_rule_try"), *super().get_urls()]

    def _try_value(self, request: HttpRequest) -> HttpResponse:
        require_permission(get_actor(request), Verb.ADD, Rule)
        form, kind = type("Settings", (forms.Form,), _setting_fields())(request.POST), request.POST.get("kind", "")
        form.is_valid()
        try:
            check = build_check_or_reject(kind, _settings_in(form.cleaned_data, kind))
        except forms.ValidationError as error:
            return _verdict("warn", " ".join(error.messages))
        value: Any = request.POST.get("tried", "").replace("\r\n", "\n")
        if "min" in RULE_KINDS[kind].settings:
            with suppress(ValueError):
                value = msgspec.json.decode(value, type=float)
        if miss := check(value):
            details = {"argument": request.POST.get("argument", ""), "fault": miss.code, "detail": miss.detail}
            return _verdict("bad", format_reason(ReasonCode.RULE_FAILED, details))
        return _verdict("good", _("This value passes."))

    @admin.display(description=_("flag"))
    def flag(self, rule: Any) -> str:
        return format_html('<span class="mc-alarm">{}</span>', " ".join(rule.flag_texts))


def _verdict(tone: str, text: Any) -> HttpResponse:
    return HttpResponse(format_html('<span class="mc-badge mc-text {}">{}</span>', tone, text))


class LimitAdmin(CenterAdmin):
    list_display = ["__str__", "each"]
    ordering = ["pk"]
    fields = ["server", "tools", "role", "each", "calls", "per", "result_tokens"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Limit]:
        return super().get_queryset(request).select_related("server", "role")
