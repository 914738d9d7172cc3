/*
 * key_column.c
 *		The column by which a table is polled, and how far it is retired.
 *
 * Functions in SQL find both.  That costs as much as reading
 * hundreds of rows, so a session keeps the answers until the catalog changes.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "nodes/value.h"
#include "parser/parse_func.h"
#include "utils/builtins.h"
#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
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
	int64 retired_id;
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

/* Before version 1.3 of the extension, retention kept no record. */
static int64
ask_retired_id(Oid table, const NameData *column)
{
	Oid types[] = {REGCLASSOID, NAMEOID};
	List *function = list_make2(makeString("idgen_internal"),
								makeString("retired_position"));
	Datum id;
	bool is_null;

	if (!OidIsValid(LookupFuncName(function, lengthof(types), types, true)))
		return 0;
	if (SPI_execute_with_args(
			"SELECT idgen_internal.retired_position($1, $2)", lengthof(types),
			types, (Datum[]){ObjectIdGetDatum(table), NameGetDatum(column)},
			NULL, false, 0) != SPI_OK_SELECT)
		elog(ERROR, "could not find the retired position");
	id = SPI_getbinval(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1,
					   &is_null);
	return is_null ? 0 : DatumGetInt64(id);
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
	answer.retired_id =
		ask_retired_id(get_typ_typrelid(question->row_type), &answer.column);
	return memcpy(hash_search(answers, question, HASH_ENTER, NULL), &answer,
				  sizeof(answer));
}

static const Answer *
find_answer(Oid row_type, const char *requested)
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
	return answer;
}

char *
idgen_find_key_column(Oid row_type, const char *requested)
{
	return pstrdup(NameStr(find_answer(row_type, requested)->column));
}

int64
idgen_find_retired_id(Oid row_type, const char *requested)
{
	return find_answer(row_type, requested)->retired_id;
}
