"""This module creates the console's site, and registers the admin class of each table with it."""

from audit.models import Event
from mcpcenter import models
from mcpcenter.console.admins import (
    approvals,
    audit_log,
    center_settings,
    channels,
    checks,
    roles,
    rules,
    secrets,
    servers,
    signin_providers,
    skills,
    tokens,
    tools,
    users,
)
from mcpcenter.console.site import CenterSite

site = CenterSite()
site.register(models.Skill, skills.SkillAdmin)
site.register(models.Check, checks.CheckAdmin)
site.register(models.Server, servers.ServerAdmin)
site.register(models.Tool, tools.ToolAdmin)
site.register(models.Secret, secrets.SecretAdmin)
site.register(models.Role, roles.RoleAdmin)
site.register(models.Rule, rules.RuleAdmin)
site.register(models.Limit, rules.LimitAdmin)
site.register(models.User, users.UserAdmin)
site.register(models.Token, tokens.TokenAdmin)
site.register(models.Approval, approvals.ApprovalAdmin)
site.register(models.GradeTerms, approvals.GradeTermsAdmin)
site.register(models.Controls, center_settings.ControlsAdmin)
site.register(models.Channel, channels.ChannelAdmin)
site.register(models.Provider, signin_providers.ProviderAdmin)
site.register(models.Delivery, channels.DeliveryAdmin)
site.register(models.Call, audit_log.CallAdmin)
site.register(models.Change, audit_log.ChangeAdmin)
site.register(models.Session, audit_log.SessionAdmin)
site.register(Event, audit_log.EventAdmin)
