/*
 * query.h
 *		The paths and arguments of requests.
 */
#ifndef IDGEND_QUERY_H
#define IDGEND_QUERY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MAX_COUNT 1000

typedef enum Format
{
	FORMAT_STRING,
	FORMAT_NUMBER,
	FORMAT_TEXT
} Format;

/* Start from IDS_QUERY_INIT. */
typedef struct IdsQuery
{
	int count;
	Format format;
	bool count_given;
	bool format_given;
	const char *error; /* what is wrong with an argument, or NULL */
} IdsQuery;

#define IDS_QUERY_INIT ((IdsQuery){.count = 1, .format = FORMAT_STRING})

/* Reads decimal digits, with spaces around them if any. */
extern bool parse_number(const char *text, int64_t high, int64_t *number);

/* Reads the name of a format, in either case.  The text may be NULL. */
extern bool parse_format(const char *text, Format *format);

/* Adds one decoded argument.  The value is NULL if there was no "=". */
extern void read_argument(IdsQuery *query, const char *name, const char *value);

/* Decodes %XX in place, and returns the new length. */
extern size_t unescape_url(char *text);

/* Returns the path in a request's target, which may be a whole URL. */
extern const char *path_of(const char *target);

#endif /* IDGEND_QUERY_H */
