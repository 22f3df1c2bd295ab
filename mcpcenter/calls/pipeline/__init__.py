"""The steps that every call takes, in this order: decide, record, dispatch, guard and respond."""
