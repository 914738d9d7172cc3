/*
 * key_column.c
 *		The column by which a table is polled.
 *
 * idgen_internal.key_to_poll() finds it.  That costs as much as reading
 * hundreds of rows, so a session keeps the answers until the catalog changes.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "utils/builtins.h"
#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/syscache.h"

#include "extension/compat.h"
#include "extension/polling/key_column.h"

typedef struct Question
{
	Oid row_type;
	NameData requested;
} Question;

typedef struct Answer
{
	Question question;
	uint64 valid_at; /* a value of catalog_changes */
	NameData column;
} Answer;

static HTAB *answers = NULL;
static uint64 catalog_changes = 0;

static void
on_table_change(Datum argument, Oid table)
{
	catalog_changes++;
}

static void
on_subscription_change(Datum argument, IdgenSysCacheId cache, uint32 hash)
{
	catalog_changes++;
}

static void
create_cache(void)
{
	answers = hash_create(
		"idgen key columns", 16,
		&(HASHCTL){.keysize = sizeof(Question), .entrysize = sizeof(Answer)},
		HASH_ELEM | HASH_BLOBS);
	CacheRegisterRelcacheCallback(on_table_change, 0);
	CacheRegisterSyscacheCallback(SUBSCRIPTIONRELMAP, on_subscription_change,
								  0);
}

static Answer *
ask_catalog(const Question *question)
{
	/* The query takes locks, and so may hear of more changes. */
	Answer answer = {.question = *question, .valid_at = catalog_changes};

	if (SPI_execute_with_args("SELECT idgen_internal.key_to_poll($1, $2)", 2,
							  (Oid[]){REGTYPEOID, NAMEOID},
							  (Datum[]){ObjectIdGetDatum(question->row_type),
										NameGetDatum(&question->requested)},
							  NULL, false, 0) != SPI_OK_SELECT)
		elog(ERROR, "could not find the key column");
	namestrcpy(&answer.column,
			   SPI_getvalue(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1));
	return memcpy(hash_search(answers, question, HASH_ENTER, NULL), &answer,
				  sizeof(answer));
}

char *
idgen_find_key_column(Oid row_type, const char *requested)
{
	Question question = {.row_type = row_type};
	Answer *answer;

	if (answers == NULL)
		create_cache();
	namestrcpy(&question.requested, requested);

	AcceptInvalidationMessages();
	answer = hash_search(answers, &question, HASH_FIND, NULL);
	if (answer == NULL || answer->valid_at != catalog_changes)
		answer = ask_catalog(&question);
	return pstrdup(NameStr(answer->column));
}
