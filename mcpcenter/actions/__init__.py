"""This package holds every change, each as a function that takes the actor and logs itself in the same transaction."""
