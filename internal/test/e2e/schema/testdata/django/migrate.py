"""Applies every migration of Django and django-oscar to the database at DATABASE_URL.

After each one it prints the migration's name and waits for a line of input.
"""

import os
import sys

import django
import oscar
import oscar.defaults
from django.conf import settings
from django.core.management import call_command
from django.core.management.commands import migrate
from django.db import connection, migrations
from django.db.migrations.loader import MigrationLoader
from psycopg.conninfo import conninfo_to_dict

options = conninfo_to_dict(os.environ["DATABASE_URL"])
settings.configure(
    DATABASES={"default": {"ENGINE": "django.db.backends.postgresql", "NAME": options.pop("dbname"), "OPTIONS": options}},
    INSTALLED_APPS=[*oscar.INSTALLED_APPS, "sorl.thumbnail"],
    HAYSTACK_CONNECTIONS={"default": {"ENGINE": "haystack.backends.simple_backend.SimpleEngine"}},
    SECRET_KEY="unused",
    SITE_ID=1,
    STATIC_URL="/static/",
    **{name: value for name, value in vars(oscar.defaults).items() if name.isupper()},
)
django.setup()


def needs_empty_table(operation):
    if not isinstance(operation, migrations.AddField):
        return False
    field = operation.field
    return not (field.null or field.many_to_many or field.has_default() or field.blank and field.empty_strings_allowed)


def migrations_for_empty_tables():
    # This one reads its rows with today's model, which has more columns.
    yield "address_useraddress", "address", "0005_regenerate_user_address_hashes"
    for (app, name), migration in MigrationLoader(None).graph.nodes.items():
        for operation in filter(needs_empty_table, migration.operations):
            yield f"{app}_{operation.model_name_lower}", app, name


class Stepwise(migrate.Command):
    def migration_progress_callback(self, action, migration=None, fake=False):
        if action == "apply_success":
            print(migration, flush=True)
            sys.stdin.readline()


with connection.cursor() as cursor:
    cursor.executemany("INSERT INTO app.empty_until VALUES (%s, %s, %s)", list(migrations_for_empty_tables()))
call_command(Stepwise(), verbosity=0, interactive=False)
