"""These modules help a reviewer to grade a tool and to judge a change in its definition."""
