"""This comes first, so that the database of manage.py test has the extension too."""

from django.contrib.postgres.operations import CreateExtension
from django.db import migrations


class Migration(migrations.Migration):
    operations = (CreateExtension("idgen"),)
