"""The names that the log stores for models are fixed, whatever their classes are called."""

from django.apps import apps

from mcpcenter.models import AuditedModel

STORED_NAMES = """
    account approval approver channel check controls credential exposure gradeterms grant identity limit membership
    provider role rule secret server skill token tool user
"""


def test_every_recorded_model_keeps_its_stored_name():
    names = [model.audit_name for model in apps.get_models() if issubclass(model, AuditedModel)]
    assert sorted(names) == STORED_NAMES.split()
