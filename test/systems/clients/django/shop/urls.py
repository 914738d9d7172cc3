from django.contrib import admin
from django.urls import path

from .models import Line, Order


class LineInline(admin.TabularInline):
    model = Line


admin.site.register(Order, inlines=[LineInline])
urlpatterns = [path("admin/", admin.site.urls)]
