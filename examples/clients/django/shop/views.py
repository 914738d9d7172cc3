from django.db import transaction
from django.http import HttpRequest, JsonResponse

from .models import Line, Order


@transaction.atomic
def place_order(request: HttpRequest) -> JsonResponse:
    order = Order.objects.create(customer=request.POST["customer"])
    lines = Line.objects.bulk_create(Line(order=order, item=item) for item in request.POST.getlist("item"))
    return JsonResponse({"id": str(order.id), "lines": [str(line.id) for line in lines]})
