"""These pages edit rules and limits. A rule's form has the fields of its kind, and a box for trying out a value."""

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

from mcpcenter.console.actor import get_actor
from mcpcenter.console.admin_base.model_admin import CenterAdmin
from mcpcenter.console.forms.fields import LinesField
from mcpcenter.models import Limit, Rule
from mcpcenter.models.rules import build_check_or_reject
from mcpcenter.models.tool_directory import load_tool_directory
from mcpcenter.policy.decision import ReasonCode
from mcpcenter.policy.rules.registry import RULE_KINDS, collect_settings
from mcpcenter.policy.rules.rule_kind import Setting
from mcpcenter.queries.auth.permissions import Verb, require_permission
from mcpcenter.queries.messages.decisions import format_reason
from mcpcenter.queries.policy.prefetching import prefetch_rule_tools

FIELD_AND_WIDGET_BY_TYPE: dict[type, tuple[type[forms.Field], type[forms.Widget]]] = {
    str: (forms.CharField, widgets.UnfoldAdminTextInputWidget),
    int: (forms.IntegerField, widgets.UnfoldAdminIntegerFieldWidget),
    float: (forms.FloatField, widgets.UnfoldAdminDecimalFieldWidget),
}


def _build_field(setting: Setting) -> forms.Field:
    """Return the form field for a setting. None is required, because the form has the fields of all kinds."""
    texts: dict[str, Any] = {"label": _(setting.label), "help_text": _(setting.help_text)}
    if setting.choices:
        choices = [(choice, choice) for choice in setting.choices]
        return forms.ChoiceField(choices=choices, required=False, widget=widgets.UnfoldAdminSelectWidget, **texts)
    if setting.value_type == list[str]:
        return LinesField(**texts)
    field_class, widget = FIELD_AND_WIDGET_BY_TYPE[setting.value_type]
    return field_class(required=False, widget=widget, **texts)


def _pick_settings(cleaned_data: dict[str, Any], kind: str) -> dict[str, Any]:
    """Return the settings of this kind that were filled in."""
    names = RULE_KINDS[kind].settings if kind in RULE_KINDS else ()
    return {name: cleaned_data[name] for name in names if cleaned_data.get(name) not in (None, "", [])}


def _add_setting_fields(base: type[forms.BaseForm]) -> Any:
    """Return a subclass of the form with a field for each setting of every kind."""
    fields = {name: _build_field(setting) for name, setting in collect_settings().items()}
    return type(base.__name__, (base,), fields)


def _build_display_condition(setting_name: str) -> str:
    """Return the condition under which the browser shows a setting's field."""
    return " || ".join(f"kind == '{kind.name}'" for kind in RULE_KINDS.values() if setting_name in kind.settings)


class RuleForm(forms.ModelForm[Rule]):
    """This form spreads a rule's stored settings over separate fields, and gathers them again."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.initial.update(self.instance.settings)

    def clean(self) -> dict[str, Any]:
        self.instance.settings = _pick_settings(self.cleaned_data, self.cleaned_data.get("kind", ""))
        return self.cleaned_data


class RuleAdmin(CenterAdmin):
    """This admin lists and edits rules, and checks a value against settings that are not saved yet."""

    previews_changes = True
    list_display = ["__str__", "role", "otherwise", "flag"]
    list_filter = [("server", admin.RelatedOnlyFieldListFilter)]
    ordering = ["server__slug", "pk"]
    change_form_after_template = "console/rule_try.html"

    @property
    def conditional_fields(self) -> dict[str, str]:  # type: ignore[override]  # It is only ever read.
        conditions = {name: _build_display_condition(name) for name in collect_settings()}
        return conditions | {"approvals": "otherwise == 'hold'"}

    def get_form(self, request: Any, obj: Any = None, change: bool = False, **kwargs: Any) -> Any:
        return super().get_form(request, obj, change, form=_add_setting_fields(RuleForm), **kwargs)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Rule]:
        return prefetch_rule_tools(super().get_queryset(request))

    def get_fields(self, request: HttpRequest, obj: Any = None) -> list[str]:
        settings = collect_settings() if self.has_change_permission(request, obj) else ["settings"]
        return ["server", "tools", "role", "argument", "kind", *settings, "if_present", "otherwise", "approvals"]

    def get_changelist_instance(self, request: HttpRequest) -> Any:
        changelist = super().get_changelist_instance(request)
        directory = load_tool_directory(with_skills=False)
        for rule in changelist.result_list:
            rule.flag_texts = [flag.text for flag in rule.list_flags(directory)]
        return changelist

    def get_urls(self) -> list[Any]:
        view = self.admin_site.admin_view(require_POST(self._try_value))
        return [path("try/", view, name="mcpcenter_rule_try"), *super().get_urls()]

    def _try_value(self, request: HttpRequest) -> HttpResponse:
        """Return a badge that says whether the typed value passes the rule as it stands in the form."""
        require_permission(get_actor(request), Verb.ADD, Rule)
        kind = request.POST.get("kind", "")
        form = _add_setting_fields(forms.Form)(request.POST)
        form.is_valid()  # An invalid field counts as empty.
        try:
            check = build_check_or_reject(kind, _pick_settings(form.cleaned_data, kind))
        except forms.ValidationError as error:
            return _render_badge("warn", " ".join(error.messages))
        value: Any = request.POST.get("tried", "").replace("\r\n", "\n")
        if RULE_KINDS[kind].only_numbers:
            with suppress(ValueError):
                value = msgspec.json.decode(value, type=float)
        if violation := check(value):
            details = {
                "argument": request.POST.get("argument", ""),
                "fault": violation.code,
                "detail": violation.detail,
            }
            return _render_badge("bad", format_reason(ReasonCode.RULE_FAILED, details))
        return _render_badge("good", _("This value passes."))

    @admin.display(description=_("flag"))
    def flag(self, rule: Any) -> str:
        return format_html('<span class="mc-alarm">{}</span>', " ".join(rule.flag_texts))


def _render_badge(tone: str, text: Any) -> HttpResponse:
    return HttpResponse(format_html('<span class="mc-badge mc-text {}">{}</span>', tone, text))


class LimitAdmin(CenterAdmin):
    """This admin lists and edits rate limits and budgets."""

    list_display = ["__str__", "each"]
    ordering = ["pk"]
    fields = ["server", "tools", "role", "each", "calls", "per", "result_tokens"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Limit]:
        return super().get_queryset(request).select_related("server", "role")
