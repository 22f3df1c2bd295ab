"""Everything between a host's request and a server's answer. This is the only package with async database code.

`service` builds the parts for one process, and `router` sends each call to the pipeline, a ticket or a skill.
"""
