from django.db import models


class Order(models.Model):
    customer = models.TextField()


class Line(models.Model):
    order = models.ForeignKey(Order, on_delete=models.CASCADE)  # bigint, like its target
    item = models.TextField()
