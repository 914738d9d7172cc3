/*
 * queue.c
 *		Events in order of time, and of scheduling where times are equal.
 */
#include <stdlib.h>

#include "sim/world.h"

static bool
sooner(const Queued *a, const Queued *b)
{
	return a->at != b->at ? a->at < b->at : a->order < b->order;
}

Event *
schedule(World *world, int64_t at, EventKind kind, int server)
{
	Queued added = {at, ++world->counter, malloc(sizeof(Event))};
	int hole = world->queued++;

	if (world->queued > world->queue_size)
	{
		world->queue_size = 2 * world->queued;
		world->queue =
			reallocarray(world->queue, world->queue_size, sizeof(Queued));
	}
	if (added.event == NULL || world->queue == NULL)
		abort();

	for (; hole > 0 && sooner(&added, &world->queue[(hole - 1) / 2]);
		 hole = (hole - 1) / 2)
		world->queue[hole] = world->queue[(hole - 1) / 2];
	world->queue[hole] = added;

	added.event->kind = kind;
	added.event->server = server;
	return added.event;
}

void
schedule_copy(World *world, int64_t at, const Event *event)
{
	*schedule(world, at, event->kind, event->server) = *event;
}

/* Advances time to it.  The caller frees it. */
Event *
next_event(World *world)
{
	Queued *heap = world->queue;
	Queued first = heap[0];
	Queued moved = heap[--world->queued];
	int hole = 0;

	for (int child = 1; child < world->queued; child = 2 * hole + 1)
	{
		if (child + 1 < world->queued && sooner(&heap[child + 1], &heap[child]))
			child++;
		if (!sooner(&heap[child], &moved))
			break;
		heap[hole] = heap[child];
		hole = child;
	}
	heap[hole] = moved;

	world->now_at = first.at;
	return first.event;
}
