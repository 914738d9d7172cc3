"""Ends each "manage.py migrate" by adopting a new database, or by checking an adopted one."""

from pathlib import Path

from django.apps import AppConfig
from django.core.management import CommandError
from django.db import connections
from django.db.backends.utils import CursorWrapper
from django.db.models.signals import post_migrate, pre_migrate

PORTABLE_EDITION = Path(__file__).with_name("idgen-portable.sql")


def adopt(cursor: CursorWrapper) -> None:
    cursor.execute(
        PORTABLE_EDITION.read_text() if PORTABLE_EDITION.exists() else "CREATE EXTENSION IF NOT EXISTS idgen"
    )
    cursor.execute("CALL idgen_widen_all()")
    cursor.execute("CALL idgen_migrate_all()")


def check(cursor: CursorWrapper) -> None:
    cursor.execute("SELECT object, problem, remedy FROM idgen_check() WHERE severity = 'error'")
    if errors := cursor.fetchall():
        raise CommandError("\n".join("{}: {} {}".format(*error) for error in errors))


class AdoptedConfig(AppConfig):
    name = "adopted"

    def ready(self) -> None:
        self.is_new: dict[str, bool] = {}
        pre_migrate.connect(self.before_migrate, sender=self)
        post_migrate.connect(self.after_migrate, sender=self)

    def before_migrate(self, using: str, **_: object) -> None:
        self.is_new[using] = "django_migrations" not in connections[using].introspection.table_names()

    def after_migrate(self, using: str, **_: object) -> None:
        if using not in self.is_new:
            return  # "manage.py flush" sends this signal too

        with connections[using].cursor() as cursor:
            if self.is_new.pop(using):
                adopt(cursor)
            else:
                check(cursor)
