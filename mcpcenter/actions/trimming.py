"""Keeping a table's bookkeeping rows from growing without end."""

from typing import Any

from django.db.models import QuerySet


def delete_all_but_latest(rows: QuerySet[Any], most: int, by: str = "pk") -> None:
    for too_old in rows.order_by(f"-{by}").values_list(by, flat=True)[most : most + 1]:
        rows.filter(**{f"{by}__lte": too_old}).only("pk").delete()
