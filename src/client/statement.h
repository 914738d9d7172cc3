/*
 * statement.h
 *		The registry's requests as SQL, and its rows as replies.
 */
#ifndef IDGEN_STATEMENT_H
#define IDGEN_STATEMENT_H

#include "core/protocol.h"

#define IDGEN_MAX_PARAMETERS 9
#define IDGEN_PARAMETER_SIZE 256
#define IDGEN_REPLY_COLUMNS 10

/* Tokens travel as parameters: other sessions can see a statement's text. */
typedef struct IdgenStatement
{
	const char *sql;
	int count;
	const char *parameters[IDGEN_MAX_PARAMETERS]; /* point into storage */
	char storage[IDGEN_MAX_PARAMETERS][IDGEN_PARAMETER_SIZE];
} IdgenStatement;

extern void idgen_statement_build(IdgenStatement *statement,
								  const IdgenRequest *request);

/* "promotions" counts the timelines before the server's own. */
extern void idgen_statement_build_embedded(IdgenStatement *statement,
										   const IdgenRequest *request,
										   int promotions);

/* A null column is an empty string. */
extern void idgen_reply_parse(IdgenReply *reply, const IdgenRequest *request,
							  const char *const columns[IDGEN_REPLY_COLUMNS]);
extern void idgen_reply_fail(IdgenReply *reply, const IdgenRequest *request,
							 const char *why);

#endif /* IDGEN_STATEMENT_H */
