/*
 * notice.h
 *		Lines for the log, which the core writes and its host delivers.
 */
#ifndef IDGEN_NOTICE_H
#define IDGEN_NOTICE_H

#include <stdbool.h>
#include <stddef.h>

#define IDGEN_MESSAGE_SIZE 800
#define IDGEN_MAX_NOTICES 16

#define IDGEN_PRINTF(string, first)                                            \
	__attribute__((__format__(__printf__, string, first)))

typedef enum IdgenNoticeKind
{
	IDGEN_NOTICE_INFO,
	IDGEN_NOTICE_LEASED,
	IDGEN_NOTICE_WARNING,
	IDGEN_NOTICE_REGISTRY_FAILED,
	IDGEN_NOTICE_CLOCK_BEHIND
} IdgenNoticeKind;

typedef struct IdgenNotice
{
	IdgenNoticeKind kind;
	char message[IDGEN_MESSAGE_SIZE];
} IdgenNotice;

typedef struct IdgenNotices
{
	int count;
	IdgenNotice items[IDGEN_MAX_NOTICES];
} IdgenNotices;

static inline bool
idgen_notice_is_alert(const IdgenNotice *notice)
{
	return notice->kind != IDGEN_NOTICE_INFO &&
		   notice->kind != IDGEN_NOTICE_LEASED;
}

static inline double
idgen_seconds(long long milliseconds)
{
	return (double) milliseconds / 1000.0;
}

extern void idgen_notify(IdgenNotices *notices, IdgenNoticeKind kind,
						 const char *format, ...) IDGEN_PRINTF(3, 4);
extern void idgen_format_line(char *line, size_t size, const char *format, ...)
	IDGEN_PRINTF(3, 4);

#endif /* IDGEN_NOTICE_H */
