"""The gateway answers at `/mcp`, and at narrower addresses for one role, one server or one local server."""

import re

GATEWAY_ADDRESS = re.compile(r"(?:/roles/(?P<role>[^/]+)|/(?:servers|(?P<local>local))/(?P<server>[^/]+))?/mcp/?")
ROOT_ADDRESS = "/mcp"  # Every other address serves a part of what this one does.
