/*
 * lookup.c
 *		Host name lookups that do not block.
 *
 * A lost datacenter may take its name servers with it, and getaddrinfo() then
 * hangs for longer than a young lease lasts.  So it runs on a thread, which is
 * safe even in a PostgreSQL process: the thread takes no signal, calls
 * nothing but libc, and touches nothing but its own lookup.
 */
#include "client/lookup.h"

#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "system/thread.h"

#define MAX_ADDRESSES 8
#define ADDRESS_SIZE 64

struct IdgenLookup
{
	_Atomic int owners; /* the caller and the thread; the last one frees it */
	_Atomic bool done;
	int pipe[2]; /* the thread writes a byte when it is done */
	char name[NI_MAXHOST];

	int error;
	int count;
	char addresses[MAX_ADDRESSES][ADDRESS_SIZE];
};

static void
free_lookup(IdgenLookup *lookup)
{
	close(lookup->pipe[0]);
	close(lookup->pipe[1]);
	free(lookup);
}

void
idgen_lookup_end(IdgenLookup *lookup)
{
	if (lookup != NULL && atomic_fetch_sub(&lookup->owners, 1) == 1)
		free_lookup(lookup);
}

static void *
look_up(void *argument)
{
	IdgenLookup *lookup = argument;
	struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
	struct addrinfo *found;

	lookup->error = getaddrinfo(lookup->name, NULL, &hints, &found);
	if (lookup->error == 0)
	{
		for (const struct addrinfo *each = found;
			 each != NULL && lookup->count < MAX_ADDRESSES;
			 each = each->ai_next)
			if (getnameinfo(each->ai_addr, each->ai_addrlen,
							lookup->addresses[lookup->count], ADDRESS_SIZE,
							NULL, 0, NI_NUMERICHOST) == 0)
				lookup->count++;
		freeaddrinfo(found);
	}

	atomic_store(&lookup->done, true);
	while (write(lookup->pipe[1], "", 1) < 0 && errno == EINTR)
		continue;
	idgen_lookup_end(lookup);
	return NULL;
}

IdgenLookup *
idgen_lookup_start(const char *name)
{
	IdgenLookup *lookup = calloc(1, sizeof(*lookup));
	pthread_t thread;

	if (lookup == NULL || pipe2(lookup->pipe, O_CLOEXEC) != 0)
	{
		free(lookup);
		return NULL;
	}
	atomic_init(&lookup->owners, 2);
	snprintf(lookup->name, sizeof(lookup->name), "%s", name);

	if (idgen_create_thread(&thread, look_up, lookup) != 0)
	{
		free_lookup(lookup);
		return NULL;
	}
	pthread_detach(thread);
	return lookup;
}

int
idgen_lookup_file(const IdgenLookup *lookup)
{
	return lookup->pipe[0];
}

bool
idgen_lookup_done(const IdgenLookup *lookup)
{
	return atomic_load(&lookup->done);
}

const char *
idgen_lookup_address(const IdgenLookup *lookup, int position)
{
	return position < lookup->count ? lookup->addresses[position] : NULL;
}

const char *
idgen_lookup_error(const IdgenLookup *lookup)
{
	return lookup->error != 0 ? gai_strerror(lookup->error) : "no address left";
}
