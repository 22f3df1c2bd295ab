"""This module holds the text of each empty list, which says what the table is for and how it gets its first row."""

from django.utils.translation import gettext_lazy as _

EMPTY_LIST_TEXTS = {
    "server": _("An administrator registers each MCP server here. Yours appear once they are granted to you."),
    "tool": _("Tools appear when a server is registered. The catalogue has those that you can ask for."),
    "skill": _("A skill is a saved sequence of calls that a model uses as one tool. A session can be saved as one."),
    "check": _("A check runs a skill with example inputs, and tells its owner when the answers change."),
    "role": _("A role grants tools to its members. The catalogue has those that you can ask for."),
    "rule": _("A rule checks an argument of a call, such as that a path stays in a folder or that SQL only reads."),
    "limit": _("A limit caps how often tools are called, or how many result tokens they return in a day."),
    "secret": _("A secret is stored encrypted. A server's settings refer to it by its name."),
    "token": _("Each of your hosts signs in with a token. Connect makes one along with the host's config."),
    "approval": _("A request appears when a sensitive call is held, or when someone asks for access."),
    "channel": _("A channel brings requests and alerts to a chat, a mailbox or a webhook."),
    "delivery": _("Each message to a channel is listed here. Add a channel first."),
    "provider": _("With a provider, people sign in by OpenID Connect, Feishu or DingTalk."),
    "session": _("A session is what one host did in one sitting. Connect a host, and call a tool."),
}
