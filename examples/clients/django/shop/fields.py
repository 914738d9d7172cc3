from typing import Any

from django.db import models


class IdgenField(models.BigAutoField):
    def __init__(self, *args: Any, **kwargs: Any) -> None:  # noqa: ANN401
        kwargs["db_default"] = models.Func(function="idgen_next", output_field=models.BigIntegerField())
        super().__init__(*args, **kwargs)

    def get_internal_type(self) -> str:
        return "BigIntegerField"  # not an identity column

    def get_default(self) -> None:
        return None  # the admin and foreign keys recognize an unsaved object by this
