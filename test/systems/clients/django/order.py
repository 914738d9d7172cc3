"""Calls the recipe's view, and prints its reply."""

from django.test import RequestFactory
from shop.views import place_order

print(place_order(RequestFactory().post("/", {"customer": "Ada", "item": ["lamp", "desk"]})).content.decode())
