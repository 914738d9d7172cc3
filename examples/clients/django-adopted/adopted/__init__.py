"""Makes every AutoField a 64-bit field, those of Django's own apps too, with no new migration.

Otherwise a foreign key to one is created as an integer, and Django 5 takes a key above 2**31 for
one that cannot exist, without asking the database.
"""

from django.db import models

models.AutoField.get_internal_type = models.BigAutoField.get_internal_type
models.AutoField.rel_db_type = models.BigAutoField.rel_db_type
