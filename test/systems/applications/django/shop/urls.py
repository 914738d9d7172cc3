from django.contrib import admin
from django.urls import path

from .models import Order

admin.site.register(Order)
urlpatterns = [path("admin/", admin.site.urls)]
