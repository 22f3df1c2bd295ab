"""Django knows only the models that the package imports, and makes a new installation's tables from those."""

from django.db.migrations.loader import MigrationLoader

from mcpcenter import models


def test_the_package_exports_every_model_that_the_migrations_make():
    state = MigrationLoader(None).project_state()
    migrated = {model.name for model in state.models.values() if model.app_label == "mcpcenter"}
    assert migrated == set(models.__all__) - {"AuditedModel"}
