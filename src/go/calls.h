/*
 * calls.h
 *		The calls of libidgen, each returning its value and its error together.
 *
 * An error message belongs to the thread that failed, and a goroutine may move
 * to another thread between two calls, so one call must fetch both.  Returning
 * by value also keeps Go from allocating a place for each ID.
 */
#include <idgen.h>
#include <stdlib.h>
#include <string.h>

typedef struct status
{
	idgen_result result;
	char *message; /* after an error; the caller frees it */
} status;

typedef struct handle_reply
{
	status status;
	idgen *handle;
} handle_reply;

typedef struct id_reply
{
	status status;
	int64_t id;
} id_reply;

typedef struct text_reply
{
	status status;
	char text[IDGEN_TEXT_SIZE];
} text_reply;

static inline status
status_of(idgen_result result)
{
	return (status){result,
					result == IDGEN_OK ? NULL : strdup(idgen_error_message())};
}

static inline idgen_options
default_options(void)
{
	return (idgen_options) IDGEN_OPTIONS_INIT;
}

static inline handle_reply
call_open(const char *registries, idgen_options options)
{
	handle_reply reply = {0};

	reply.status = status_of(idgen_open(registries, &options, &reply.handle));
	return reply;
}

static inline id_reply
call_next(idgen *handle)
{
	id_reply reply = {0};

	reply.status = status_of(idgen_next(handle, &reply.id));
	return reply;
}

static inline status
call_next_batch(idgen *handle, int64_t *ids, size_t count)
{
	return status_of(idgen_next_batch(handle, ids, count));
}

static inline text_reply
call_to_text(int64_t id)
{
	text_reply reply = {0};

	reply.status = status_of(idgen_to_text(id, reply.text));
	return reply;
}

static inline id_reply
call_from_text(const void *text, size_t length)
{
	id_reply reply = {0};

	reply.status = status_of(idgen_from_text(text, length, &reply.id));
	return reply;
}

static inline text_reply
call_hide(int64_t id, const void *key, size_t key_size)
{
	text_reply reply = {0};

	reply.status = status_of(idgen_hide(id, key, key_size, reply.text));
	return reply;
}

static inline id_reply
call_reveal(const void *text, size_t length, const void *key, size_t key_size)
{
	id_reply reply = {0};

	reply.status =
		status_of(idgen_reveal(text, length, key, key_size, &reply.id));
	return reply;
}
