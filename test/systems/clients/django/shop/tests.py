from django.contrib.auth.models import User
from django.test import TestCase

from .models import Line, Order


class RecipeTest(TestCase):
    def test_admin_adds_and_changes_an_order_with_inline_lines(self) -> None:
        self.client.force_login(User.objects.create_superuser("admin"))
        form = {"customer": "Ada", "line_set-TOTAL_FORMS": 1, "line_set-INITIAL_FORMS": 0, "line_set-0-item": "lamp"}
        self.assertContains(self.client.get("/admin/shop/order/add/"), "line_set-0-item")
        self.assertRedirects(self.client.post("/admin/shop/order/add/", form), "/admin/shop/order/")

        line = Line.objects.get(order__customer="Ada")
        page = f"/admin/shop/order/{line.order_id}/change/"
        form |= {"line_set-INITIAL_FORMS": 1, "line_set-0-id": line.id, "line_set-0-item": "desk"}
        self.assertContains(self.client.get(page), f'value="{line.id}"')
        self.assertRedirects(self.client.post(page, form), "/admin/shop/order/")
        self.assertEqual(list(Line.objects.values_list("id", "item")), [(line.id, "desk")])

    def test_a_line_may_be_given_its_order_before_that_is_saved(self) -> None:
        order = Order()
        line = Line(order=order)
        order.save()
        line.save()
        self.assertGreater(order.id, 2**53)
        self.assertEqual(Line.objects.get(id=line.id).order_id, order.id)

    def test_a_line_of_an_unsaved_order_is_refused(self) -> None:
        with self.assertRaisesMessage(ValueError, "unsaved related object"):
            Line(order=Order()).save()

    def test_bulk_create_gives_each_object_its_own_id(self) -> None:
        with self.assertNumQueries(1):
            orders = Order.objects.bulk_create(Order(customer=str(n)) for n in range(500))
        self.assertEqual({o.id: o.customer for o in orders}, dict(Order.objects.values_list("id", "customer")))

    def test_an_id_may_be_given(self) -> None:
        self.assertEqual(Order.objects.create(id=7).id, 7)

    def test_an_object_is_copied_by_clearing_its_key(self) -> None:
        order = Order.objects.create()
        order.pk = None
        order.save()
        self.assertEqual(Order.objects.count(), 2)
