/*
 * query.h
 *		The arguments of requests.
 */
#ifndef IDGEND_QUERY_H
#define IDGEND_QUERY_H

#include <stdbool.h>
#include <stdint.h>

#define MAX_COUNT 1000

typedef struct IdsQuery
{
	int count;
	bool as_numbers;
} IdsQuery;

/* Decimal digits, with spaces around them if any. */
extern bool parse_number(const char *text, int64_t high, int64_t *number);

/* These two return what is wrong, or NULL.  Both take percent-encoded text. */
extern const char *parse_ids_query(const char *text, IdsQuery *query);
extern const char *parse_id(const char *text, int64_t *id);

#endif /* IDGEND_QUERY_H */
