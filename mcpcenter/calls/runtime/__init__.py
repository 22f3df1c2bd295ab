"""The long-lived parts of a process that serves calls, such as its audit writer and its view of the policy."""
