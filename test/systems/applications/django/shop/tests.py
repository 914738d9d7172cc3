from django.contrib.auth.models import User
from django.test import TestCase, TransactionTestCase

from .rounds import run_round


class FixtureTest(TestCase):
    fixtures = ("adopted.json",)

    def test_a_new_user_gets_an_id_beside_those_of_the_fixture(self) -> None:
        newest = User.objects.latest("pk").pk
        self.assertGreater(newest, 2**31)
        self.assertGreater(run_round(), newest + 1000)


class FlushTest(TransactionTestCase):
    def test_a_new_user_gets_an_id_in_a_database_that_is_flushed(self) -> None:
        self.assertGreater(run_round(), 2**31)
