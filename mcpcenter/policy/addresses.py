"""The gateway's addresses."""

import re

ADDRESS = re.compile(r"(?:/roles/(?P<role>[^/]+)|/(?:servers|(?P<local>local))/(?P<server>[^/]+))?/mcp/?")
WHOLE = "/mcp"  # Every other address serves a part of what this one does.
