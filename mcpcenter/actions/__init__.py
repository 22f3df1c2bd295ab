"""Every change, as a function that takes the actor and writes its event in the same transaction."""
