"""Migrates the recipe's app and calls its view; see Recipe.pm."""
import io
import json

import django
from django.conf import settings
from django.core.management import call_command
from django.test import RequestFactory


def manage(*arguments):
    output = io.StringIO()
    call_command(*arguments, stdout=output)
    return output.getvalue()


settings.configure(
    INSTALLED_APPS=["shop"],
    DATABASES={"default": {"ENGINE": "django.db.backends.postgresql", "NAME": "postgres"}},
)
django.setup()
manage("makemigrations", "shop")
manage("migrate")

# Models cannot be imported before setup().
from shop.views import place_order

response = place_order(RequestFactory().post("/", {"customer": "Ada", "item": ["lamp", "desk"]}))
print(json.dumps({
    "version": f"Django {django.__version__}",
    "reply": response.content.decode(),
    "changes": manage("makemigrations", "--dry-run"),
}))
