"""This module keeps tables of bookkeeping rows from growing without end."""

from typing import Any

from django.db.models import QuerySet


def delete_all_but_latest(rows: QuerySet[Any], count: int, by: str = "pk") -> None:
    """Delete all of `rows` except the `count` that have the highest values in the field `by`."""
    for newest_to_delete in rows.order_by(f"-{by}").values_list(by, flat=True)[count : count + 1]:
        rows.filter(**{f"{by}__lte": newest_to_delete}).only("pk").delete()
