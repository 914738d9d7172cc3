"""Uses the admin in rounds; see Rounds.pm."""

import uuid

from django.contrib.admin.models import LogEntry
from django.contrib.auth.models import Group, Permission, User
from django.test import Client

from .models import Order


def submit(client: Client, page: str, form: dict[str, object]) -> None:
    response = client.post(f"/admin/{page}/", form)
    assert response.status_code == 302, f"{page} gave {response.status_code}"


def run_round() -> int:
    """A new administrator adds a group, a user, an order and a redirect.  Returns the user's key."""
    name = uuid.uuid4().hex
    administrator = User.objects.create_superuser(f"admin-{name}", password=name)
    client = Client()
    submit(client, "login", {"username": administrator.username, "password": name})

    submit(client, "auth/group/add", {"name": name, "permissions": Permission.objects.get(codename="view_order").pk})
    submit(client, "auth/user/add", {"username": name, "password1": name, "password2": name})
    user = User.objects.get(username=name)
    form = {"username": name, "is_active": "on", "date_joined_0": "2026-01-01", "date_joined_1": "00:00"}
    submit(client, f"auth/user/{user.pk}/change", {**form, "groups": Group.objects.get(name=name).pk})
    submit(client, "shop/order/add", {"customer": user.pk})
    submit(client, "redirects/redirect/add", {"site": 1, "old_path": f"/{name}/", "new_path": "/admin/"})

    orders = Order.objects.bulk_create(Order(customer=user) for _ in range(2))
    Order.objects.bulk_update(orders, ["customer"])
    assert User.objects.get(pk=user.pk).has_perm("shop.view_order")
    assert user.order_set.count() == 3
    assert LogEntry.objects.filter(user=administrator).count() == 5
    assert client.get(f"/admin/shop/order/{orders[0].pk}/change/").status_code == 200
    assert client.get(f"/{name}/").status_code == 301
    return user.pk


def run_rounds() -> None:
    while True:
        try:
            print("ok", run_round(), flush=True)
        except Exception as error:
            print("failed", repr(error), flush=True)
